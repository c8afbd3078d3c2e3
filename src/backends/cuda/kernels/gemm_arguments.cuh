// The arguments of the Hopper product and convolution kernels. The host includes this file too.
#pragma once

#include "divisor.cuh"

namespace hopper {

using common::Divisor;

// A convolution is a product whose rows are "positions": the corners of the filter's windows, in NHWC order.
// Its depth is walked in steps of one filter tap and one chunk of channels, the taps running fastest.
//
// With stride 1, neighbouring taps read the same pixels one position apart. One load of a slightly longer run of
// positions then serves several steps. For that the positions must cover the padding too, so a line of `pitch`
// positions holds only `output_width` results, and an image of `lines` lines only `output_height`.
struct GemmArguments {
  const char* weights;  // [step][padded column][chunk], swizzled
  int step_bytes;       // from one step's weights to the next's
  int rows, columns;
  Divisor column_tiles;
  int tiles;  // these two count a cluster's tiles as one
  int loads;  // of the input, for one tile
  Divisor group_columns;
  int group_channels;

  int windowed;  // whether the input's tensor map is of the im2col kind
  Divisor pitch, lines;
  int output_width, output_height;
  int stride_x, stride_y, pad_x, pad_y, dilation_x, dilation_y;
  int loads_x, loads_y;  // the taps that need loads of their own
  int taps, taps_x;      // those that share a load, and how many of them lie on one line
  int next_tap_bytes, next_line_bytes;

  int input_stages, input_stage_bytes, input_load_bytes;
  int weight_stages;
  int resident_weights;  // the ring holds all that the block will ever need
  // A cluster may be a patch of tiles, one or two high and one or two wide. Two blocks that need the same operand each
  // load half of it for both. Each flag is 0 or 1.
  int share_weights, share_input;
  Divisor splits;  // blocks of a cluster that share one tile's depth

  const char* prefetch;  // constants to bring into the L2 cache, `prefetch_share` bytes by each block
  int prefetch_bytes, prefetch_share;
};

// The barriers lie at the start of shared memory, and the rings after them.
constexpr int kGemmBarrierBytes = 1024;
constexpr int kGemmMaxStages = 30;

// Images with any strides, in elements. One image spans fewer than 2^31.
struct InputView {
  char* data;
  long long image_stride;
  int y_stride, x_stride, channel_stride;
  int height, width;
};

struct StemArguments {
  InputView input;
  const char* weights;
  int step_bytes, columns;
  int output_width, output_height, pad_x, pad_y;
  Divisor tiles_x, tiles_y;
  int tiles;
};

// A stem's tile of outputs: one line for each warp.
constexpr int kStemTileWidth = 16, kStemTileHeight = 4;

struct GatherArguments {
  InputView input;
  char* output;
  int runs, depth;  // runs of 8 elements in all; elements in a row, less its padding
  Divisor runs_per_row, channels, filter_width, output_width, output_height;
  int stride_x, stride_y, pad_x, pad_y, dilation_x, dilation_y;
};

constexpr int kGatherThreads = 256;

}  // namespace hopper
