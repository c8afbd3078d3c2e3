// The arguments of the kernels in resample.cuh. The host includes this file too. See runtime/resampler.h.
#pragma once

namespace generated {

constexpr int kResampleThreads = 128;
constexpr int kPaddingByte = 256;

struct FilterArguments {
  const int* first;
  const int* weights;
  int size, taps, term_shift, rounding, shift, most;
};

struct ResampleArguments {
  const unsigned char* pixels;  // [height][width][3]
  unsigned short* rows;         // [height][across.size][3]
  void* canvas;
  const unsigned* elements;  // [3][kPaddingByte + 1]
  FilterArguments across, down;
  int width, height, canvas_width, canvas_height, left, top;
  int element_bytes;
  bool transposed, blue_first, channels_last;
};

}  // namespace generated
