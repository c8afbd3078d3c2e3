#pragma once

#include <array>
#include <cstddef>

#include "backends/cuda/attention_variant.h"
#include "backends/cuda/kernels/attention_arguments.cuh"

namespace pliant::cuda {

/// What a tensor map of fp16 elements, swizzled in rows of 128 bytes, is made from. The innermost axis is first.
struct AttentionTensorMap {
  std::array<uint64_t, 5> sizes{};
  std::array<uint64_t, 4> stride_bytes{};
  std::array<uint32_t, 5> box{};
};

/// A variant at one problem's sizes. Only the addresses are missing.
struct AttentionLaunch {
  attention::Arguments arguments{};
  std::array<unsigned, 2> grid{1, 1};
  /// Hopper only. The maps are those of q, k and v.
  attention::Schedule schedule{};
  std::array<AttentionTensorMap, 3> maps;
  /// Only with split keys.
  size_t partial_bytes = 0;
  unsigned merge_blocks = 0;
};

/// `problem` is simplified.
AttentionLaunch plan_attention_launch(const AttentionProblem& problem, const AttentionVariant& variant,
                                      const AttentionTarget& target);

}  // namespace pliant::cuda
