#pragma once

#include <vector>

#include "plan/plan.h"

// What can be told, with no data, about the tensors that 16 bits would spoil.
namespace pliant {

/// By buffer: whether it is known to outgrow fp16. A step that is `kept` in fp32 is trusted with nothing: its results
/// count as huge unless it bounds them itself. Constants count only if `narrow` cannot hold them.
std::vector<bool> find_huge_buffers(const Plan& plan, DType narrow, const std::vector<bool>& kept);

/// By buffer: whether it holds coordinates, angles or keys. Those are what reaches a rounding, a sine or a routine with
/// no product on the way, and a small error in them picks another element.
std::vector<bool> find_exact_buffers(const Plan& plan);

}  // namespace pliant
