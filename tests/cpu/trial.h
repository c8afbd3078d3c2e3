#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "plan/plan.h"

namespace pliant::testing {

/// A plan that a test writes by hand, with values for its inputs.
class Trial {
 public:
  explicit Trial(uint32_t seed = 1);

  BufferId input(const Tensor& values);
  /// These two hold normally distributed values.
  BufferId input(const Shape& shape, DType type = DType::kF32);
  BufferId constant(const Shape& shape, DType type = DType::kF32);
  BufferId output(const Shape& shape, DType type = DType::kF32);

  Dims indices(const Shape& shape) const;
  Expr load(BufferId id, Dims at, Dim guard = 1) const { return plan.load(id, std::move(at), guard); }
  /// Stores `value` at the step's own indices in a new output.
  Store dense_store(const Shape& shape, const Expr& value);
  void add_step(Primitive primitive, const Shape& shape, std::vector<Store> stores);

  /// From `low` to `high`, both included.
  int64_t pick(int64_t low, int64_t high);
  int64_t pick_from(const std::vector<int64_t>& choices);

  std::vector<Tensor> run_on_cpu(int threads) const;
  std::vector<Tensor> run_interpreter() const;
  /// Compares the CPU back end, on one thread and on three, with the interpreter. The tolerance is relative to each
  /// output's largest value.
  void expect_agreement(double tolerance = 1e-5) const;

  Plan plan;

 private:
  BufferId add_buffer(BufferRole role, DType type, const Shape& shape);
  std::vector<Tensor> blank_outputs() const;

  std::mt19937 random_;
  std::vector<Tensor> inputs_;
};

}  // namespace pliant::testing
