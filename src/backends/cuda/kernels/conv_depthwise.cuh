// Depthwise convolution over NHWC, for any GPU. A thread makes 8 channels of a strip of neighbouring pixels, so that
// each pixel that it reads serves several taps.
#pragma once

#include "conv_depthwise_arguments.cuh"
#include "pack.cuh"

namespace depthwise {

template <int kFilter_, int kStride_, int kDilation_>
struct Axis {
  static constexpr int kFilter = kFilter_, kStride = kStride_, kDilation = kDilation_;
};

// Returns the remainder, and leaves the quotient in `number`.
PLIANT_INLINE int take_digit(int& number, const common::Divisor& base) {
  const int rest = common::quotient(number, base);
  const int digit = number - rest * base.value;
  number = rest;
  return digit;
}

template <typename Format, typename Y, typename X, int kStrip, typename Epilogue>
PLIANT_INLINE void convolve(const Arguments& args, const Epilogue& epilogue) {
  using Run = generated::Pack<Format, 8>;
  constexpr int kSpan = (kStrip - 1) * X::kStride + (X::kFilter - 1) * X::kDilation + 1;
  const generated::Array<Format> input{args.input}, filter{args.weights};
  common::let_next_kernel_start();

  const int item = blockIdx.x * kThreads + threadIdx.x, channels = 8 * args.runs.value;
  int image = item;
  const int channel = 8 * take_digit(image, args.runs);
  const int first_x = kStrip * take_digit(image, args.strips), output_y = take_digit(image, args.output_height);
  const int first_row = (image * args.output_height.value + output_y) * args.output_width + first_x;
  const int left = first_x * X::kStride - args.pad_x, top = output_y * Y::kStride - args.pad_y;

  // A small filter is read while the previous kernel ends. A large one does not fit in registers.
  constexpr bool kReadsEarly = sizeof(Run) * Y::kFilter * X::kFilter <= 400 / kStrip + 100;
  Run weights[Y::kFilter][X::kFilter];
  const auto read_weights = [&](int dy) {
#pragma unroll
    for (int dx = 0; dx < X::kFilter; ++dx)
      weights[dy][dx].load(filter, (dy * X::kFilter + dx) * channels + channel, true);
  };
#pragma unroll
  for (int dy = 0; dy < (kReadsEarly ? Y::kFilter : 1); ++dy) read_weights(dy);
  common::wait_for_previous_kernel();
  if (item >= args.items) return;

  const auto column_operands = epilogue.load_column(channel);
  typename Epilogue::Element elements[kStrip];
#pragma unroll
  for (int i = 0; i < kStrip; ++i)
    elements[i] = epilogue.load(first_row + (first_x + i < args.output_width ? i : 0), channel);

  float sums[kStrip][8] = {};
#pragma unroll
  for (int dy = 0; dy < Y::kFilter; ++dy) {
    if (!kReadsEarly && dy > 0) read_weights(dy);
    const unsigned y = top + dy * Y::kDilation;
    Run pixels[kSpan];
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      const unsigned x = left + i;
      pixels[i].load(input, ((image * args.height + y) * args.width + x) * channels + channel,
                     y < args.height && x < args.width);
    }
#pragma unroll
    for (int dx = 0; dx < X::kFilter; ++dx) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) {
#pragma unroll
        for (int c = 0; c < 8; ++c) sums[i][c] += pixels[i * X::kStride + dx * X::kDilation][c] * weights[dy][dx][c];
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kStrip; ++i) {
    if (first_x + i < args.output_width) epilogue.store(first_row + i, channel, sums[i], column_operands, elements[i]);
  }
}

}  // namespace depthwise
