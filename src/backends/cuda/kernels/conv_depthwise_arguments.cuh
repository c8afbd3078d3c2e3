// The arguments of the depthwise convolution. The host includes this file too.
#pragma once

#include "divisor.cuh"

namespace depthwise {

struct Arguments {
  char* input;    // dense NHWC, of fewer than 2^31 elements
  char* weights;  // [tap][channel]
  int items;
  common::Divisor runs, strips, output_height;  // runs of 8 channels in a pixel; strips in a line
  int height, width, output_width, pad_x, pad_y;
};

constexpr int kThreads = 128;

}  // namespace depthwise
