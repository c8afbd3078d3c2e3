#pragma once

#include <algorithm>
#include <cstdint>

namespace pliant::cpu {

/// One spatial axis of a convolution.
struct ConvAxis {
  int64_t input = 0;
  int64_t output = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  /// Where tap `tap` of output `at` reads. It may be outside the input.
  int64_t source(int64_t at, int64_t tap) const { return at * stride + tap * dilation - pad; }
  bool is_inside(int64_t place) const { return place >= 0 && place < input; }
  /// The outputs whose tap `tap` reads inside the input run from the first of these up to the second.
  int64_t first_inside(int64_t tap) const { return outputs_before(0, tap); }
  int64_t end_inside(int64_t tap) const { return outputs_before(input, tap); }
  bool is_pointwise() const { return kernel == 1 && stride == 1 && pad == 0 && input == output; }

 private:
  int64_t outputs_before(int64_t place, int64_t tap) const {
    const int64_t gap = place - source(0, tap);
    return std::clamp<int64_t>(stride == 1 ? gap : (gap + stride - 1) / stride, 0, output);
  }
};

/// A convolution over dense pictures with their channels last.
struct ConvShape {
  int64_t pictures = 0;
  ConvAxis y;
  ConvAxis x;
  /// Both over all groups.
  int64_t channels = 0;
  int64_t outputs = 0;
  int64_t groups = 1;

  int64_t output_pixels() const { return pictures * y.output * x.output; }
  int64_t input_position(int64_t picture, int64_t row, int64_t column) const {
    return ((picture * y.input + row) * x.input + column) * channels;
  }
};

}  // namespace pliant::cpu
