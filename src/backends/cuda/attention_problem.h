#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "pliant/tensor.h"

namespace pliant::cuda {

/// A batch of matrices. Strides count elements.
struct AttentionOperand {
  DType type = DType::kF16;
  std::array<int64_t, 4> batch_strides{};
  int64_t row_stride = 0;
  /// Other than 1 only for a bias.
  int64_t column_stride = 1;
  /// A power of two that divides the first element's address.
  int alignment = 16;
};

/// softmax(scale * q k' + bias + relative positions) v at concrete sizes. Only `keys` may be 0.
struct AttentionProblem {
  std::array<int64_t, 4> batch{1, 1, 1, 1};
  int64_t queries = 0;
  int64_t keys = 0;
  int head_size = 0;
  int value_size = 0;
  float scale = 1;
  AttentionOperand q, k, v, out;
  std::optional<AttentionOperand> bias;
  /// The grid of the relative positions, or 0 x 0.
  int grid_height = 0;
  int grid_width = 0;

  /// What may differ in the next call. A kernel is chosen to suit all of that, so that a new shape compiles nothing.
  bool queries_vary = false;
  bool keys_vary = false;
  int64_t varying_batches = 1;  // the product of the batch sizes that may

  int64_t batches() const { return batch[0] * batch[1] * batch[2] * batch[3]; }
  bool relative() const { return grid_height > 0; }
};

struct AttentionTarget {
  /// Whose instructions to use: 75, 80 and above, or 90 for Hopper's own.
  int architecture = 90;
  int multiprocessors = 132;
  /// The most that one block may have.
  int shared_bytes = 227 * 1024;
};

/// The same work with its batch axes sorted by the output's strides and merged where all operands allow it.
/// Axes of size 1 come first, with stride 0. Throws if the sizes are too large for the kernels' indices.
AttentionProblem simplify(AttentionProblem problem);

/// The largest power of two, up to 16, that divides the address and the length of each row of q, k, v and the output.
int row_alignment(const AttentionProblem& problem);

}  // namespace pliant::cuda
