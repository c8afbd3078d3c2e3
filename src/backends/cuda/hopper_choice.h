#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/hopper_layout.h"

namespace pliant::cuda {

/// Every choice that is considered. A problem admits only some.
const std::vector<GemmChoice>& gemm_choices();

/// At most `count` choices that suit the problem, the least estimated time first.
std::vector<GemmChoice> rank_gemm_choices(const GemmProblem& problem, int multiprocessors, size_t count);

/// The layout with the least estimated time, if any suits the problem.
std::optional<GemmLayout> choose_gemm_layout(const GemmProblem& problem, int multiprocessors);

}  // namespace pliant::cuda
