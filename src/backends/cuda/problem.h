#pragma once

#include <array>
#include <vector>

#include "backends/cuda/implementation.h"

// The sizes of a MatMul or a Conv at one shape, as the libraries and the direct kernels need them.
namespace pliant::cuda {

struct BatchAxis {
  int64_t extent = 1;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
};

struct ProductSizes {
  ProductSizes(const MatMul& product, const Binding& binding);

  int64_t rows, columns, depth;
  int64_t a_row_stride, a_depth_stride, b_depth_stride, b_column_stride;
  /// As few as will do, the innermost first.
  std::vector<BatchAxis> batch;
  int64_t matrices = 1;
};

/// A convolution over two axes gets an outermost one of size 1.
struct ConvSizes {
  ConvSizes(const Step& step, const Binding& binding);

  using Spatial = std::array<int, 3>;
  int images, input_channels, output_channels, groups;
  Spatial input = {1, 1, 1}, output = {1, 1, 1}, kernel = {1, 1, 1}, stride = {1, 1, 1}, dilation = {1, 1, 1};
  Spatial pad_before = {};

  int64_t pixels() const { return int64_t{images} * output[0] * output[1] * output[2]; }
  int64_t depth() const { return int64_t{input_channels / groups} * kernel[0] * kernel[1] * kernel[2]; }
};

/// A Conv's weights as [O, kernel..., C / groups], dense. `type` is their buffer's, unless they are a constant.
Pointer dense_weights(const StepContext& context, const Binding& binding, DType type);

}  // namespace pliant::cuda
