#include "backends/cuda/attention_problem.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace pliant::cuda {
namespace {

std::vector<AttentionOperand*> operands_of(AttentionProblem& problem) {
  std::vector<AttentionOperand*> operands{&problem.q, &problem.k, &problem.v, &problem.out};
  if (problem.bias) operands.push_back(&*problem.bias);
  return operands;
}

void check_index_range(const char* what, int64_t value) {
  // Half of an int's range leaves room for rounding up to whole tiles.
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max() / 2;
  if (std::abs(value) > kLargest)
    fail("attention on CUDA: {} is {}, and at most {} is supported", what, value, kLargest);
}

}  // namespace

AttentionProblem simplify(AttentionProblem problem) {
  check_index_range("the number of queries in the whole batch", problem.batches() * problem.queries);
  check_index_range("the number of keys", problem.keys);
  AttentionProblem result = problem;
  const auto from = operands_of(problem);
  const auto to = operands_of(result);
  result.batch.fill(1);
  for (AttentionOperand* operand : to) {
    check_index_range("a stride", std::max(std::abs(operand->row_stride), std::abs(operand->column_stride)));
    operand->batch_strides.fill(0);
  }

  std::array<size_t, 4> inner_first{0, 1, 2, 3};
  std::ranges::sort(inner_first, {}, [&](size_t axis) { return std::pair(problem.out.batch_strides[axis], axis); });
  size_t filled = result.batch.size();
  for (const size_t axis : inner_first) {
    if (problem.batch[axis] == 1) continue;
    bool continues = filled < result.batch.size();
    for (size_t i = 0; continues && i < from.size(); ++i) {
      continues = from[i]->batch_strides[axis] == to[i]->batch_strides[filled] * result.batch[filled];
    }
    if (!continues) {
      --filled;
      for (size_t i = 0; i < from.size(); ++i) to[i]->batch_strides[filled] = from[i]->batch_strides[axis];
    }
    result.batch[filled] *= problem.batch[axis];
  }
  return result;
}

int row_alignment(const AttentionProblem& problem) {
  int64_t alignment = 16;
  const auto include = [&](const AttentionOperand& operand, int64_t columns) {
    int64_t elements = std::gcd(columns, operand.row_stride);
    for (const int64_t stride : operand.batch_strides) elements = std::gcd(elements, stride);
    alignment =
        std::gcd(std::gcd(alignment, operand.alignment), elements * static_cast<int64_t>(size_of(operand.type)));
  };
  include(problem.q, problem.head_size);
  include(problem.k, problem.head_size);
  include(problem.v, problem.value_size);
  include(problem.out, problem.value_size);
  return static_cast<int>(alignment);
}

}  // namespace pliant::cuda
