#pragma once

#include <array>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace pliant::testing {

/// One step: a convolution, or a product if its pictures are single pixels, with a bias, a residual and ReLU.
struct LayerCase {
  using Pair = std::array<int64_t, 2>;  // y, x

  std::string name;
  int64_t images = 1;
  Pair size = {1, 1};
  int64_t channels = 0, columns = 0;
  Pair filter = {1, 1}, stride = {1, 1}, pad_before = {}, pad_after = {}, dilation = {1, 1};
  int64_t groups = 1;
  DType input = DType::kF16;
  /// The kernels that should run it on an H100.
  std::vector<std::string> kernels = {"pliant_gemm"};
  /// A second step sums a vector, which the first must leave room for.
  bool before_norm = false;
  DType weights = DType::kF16;

  Plan make() const;
};

/// Layers of awkward sizes that between them admit every choice of tile.
std::vector<LayerCase> tiled_layers();
/// Stems, gathered windows, groups and depthwise layers.
std::vector<LayerCase> special_layers();

}  // namespace pliant::testing
