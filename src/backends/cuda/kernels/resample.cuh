// Resizes, pads and normalises a picture in two launches. A thread makes one pixel, and a row of the grid one row.
// Every size is an argument, so no picture needs a kernel of its own.
#pragma once

#include "resample_arguments.cuh"

namespace generated {

struct Rgb {
  int channel[3];
};

// New pixel `at` of a line whose `length` old pixels are `stride` elements apart.
template <typename Source>
__device__ Rgb filtered(const FilterArguments& filter, int at, const Source* line, int length, long long stride) {
  const int first = filter.first[at];
  const int* weights = filter.weights + (long long)at * filter.taps;
  Rgb sum = {{filter.rounding, filter.rounding, filter.rounding}};
  for (int tap = 0; tap < filter.taps; ++tap) {
    const Source* in = line + min(max(first + tap, 0), length - 1) * stride;
    const int weight = weights[tap];
#pragma unroll
    for (int c = 0; c < 3; ++c) sum.channel[c] += (weight * in[c]) >> filter.term_shift;
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) sum.channel[c] = min(max(sum.channel[c] >> filter.shift, 0), filter.most);
  return sum;
}

__device__ inline void resample_across(const ResampleArguments& args) {
  const int x = blockIdx.x * kResampleThreads + threadIdx.x;
  const long long y = blockIdx.y;
  if (x >= args.across.size) return;
  const unsigned char* row = args.pixels + 3 * y * (args.transposed ? 1 : args.width);
  const Rgb pixel = filtered(args.across, x, row, args.width, 3 * (args.transposed ? args.height : 1));
#pragma unroll
  for (int c = 0; c < 3; ++c) args.rows[(y * args.across.size + x) * 3 + c] = pixel.channel[c];
}

__device__ inline void resample_down(const ResampleArguments& args) {
  const int x = blockIdx.x * kResampleThreads + threadIdx.x, y = blockIdx.y;
  if (x >= args.canvas_width) return;
  const int column = x - args.left, row = y - args.top;
  Rgb pixel = {{kPaddingByte, kPaddingByte, kPaddingByte}};
  if (column >= 0 && column < args.across.size && row >= 0 && row < args.down.size) {
    pixel = filtered(args.down, row, args.rows + column * 3, args.height, args.across.size * 3);
  }
  const long long place =
      args.transposed ? (long long)x * args.canvas_height + y : (long long)y * args.canvas_width + x;
  const long long plane = (long long)args.canvas_width * args.canvas_height;
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    const int byte = args.blue_first ? pixel.channel[2 - c] : pixel.channel[c];
    const unsigned bits = args.elements[c * (kPaddingByte + 1) + byte];
    const long long at = args.channels_last ? place * 3 + c : c * plane + place;
    if (args.element_bytes == 4) static_cast<unsigned*>(args.canvas)[at] = bits;
    if (args.element_bytes == 2) static_cast<unsigned short*>(args.canvas)[at] = bits;
    if (args.element_bytes == 1) static_cast<unsigned char*>(args.canvas)[at] = bits;
  }
}

}  // namespace generated
