#pragma once

#include <functional>
#include <span>

#include "plan/algorithm.h"

// The algorithms on the host, for the interpreter and the CPU back end.
namespace pliant {

/// A back end's quicker forms of a Recurrence's inner loops, for float32.
struct RecurrenceLoops {
  void (*multiply)(const float* matrix, const float* vector, int64_t rows, int64_t columns, float* products);
  void (*sigmoid)(float* values, int64_t count);
  void (*tanh)(float* values, int64_t count);
};

/// One run of a Routine. Its tensors are aligned.
struct HostCall {
  std::vector<Tensor> operands;
  std::vector<Tensor> results;
  /// Calls `work` for each task below `count`, perhaps from several threads.
  std::function<void(int64_t count, const std::function<void(int64_t)>& work)> for_each;
  std::optional<RecurrenceLoops> loops;
};

void run_on_host(const Algorithm& algorithm, const HostCall& call);

void run_on_host(const Sort& sort, const HostCall& call);
void run_on_host(const Scan& scan, const HostCall& call);
void run_on_host(const Scatter& scatter, const HostCall& call);
void run_on_host(const Suppression& suppression, const HostCall& call);
void run_on_host(const Recurrence& recurrence, const HostCall& call);
void run_on_host(const Determinant& determinant, const HostCall& call);
void run_on_host(const RegionPooling& pooling, const HostCall& call);
void run_on_host(const BitCopy& copy, const HostCall& call);
void run_on_host(const Report& report, const HostCall& call);
void run_on_host(const UserKernel& kernel, const HostCall& call);

/// The product of all axes but the last `row_axes`.
int64_t row_count(const Shape& shape, size_t row_axes = 1);

/// Calls `action` with a zero of `type`, which is float32 or float64.
template <typename Action>
void with_real_type(DType type, Action action) {
  type == DType::kF32 ? action(0.0F) : action(0.0);
}

/// Likewise, and `type` may be int64.
template <typename Action>
void with_number_type(DType type, Action action) {
  type == DType::kI64 ? action(int64_t{0}) : with_real_type(type, action);
}

}  // namespace pliant
