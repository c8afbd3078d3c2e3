// The arguments of the kernels in direct.cuh and pad.cuh. The host includes this file too.
#pragma once

namespace generated {

constexpr int kDirectThreads = 128;
constexpr int kMostBatchAxes = 12;

// How an operand is read: eight elements at once along one of its axes, or one by one.
enum Reading { kOneByOne, kAlongDepth, kAlongColumns };

// Strides are in elements.
struct ProductArguments {
  char* a;
  char* b;
  long long a_row_stride, a_depth_stride, b_depth_stride, b_column_stride;
  int all_rows, rows, columns, depth;
  int batch_axes;
  struct {
    long long a_stride, b_stride;
    int extent;
  } batch[kMostBatchAxes];  // the innermost first
};

// A convolution over two axes has an outermost one of size 1.
struct ConvArguments {
  char* input;
  char* weights;  // [output channel][tap][channel of the group]
  int pixels, input_channels, output_channels, group_inputs, group_outputs;
  int input_size[3], output_size[3], kernel[3], stride[3], dilation[3], pad[3];
};

struct PadArguments {
  char* input;
  char* output;
  long long count, channels;
  int input_size[3], output_size[3], pad[3];
};

}  // namespace generated
