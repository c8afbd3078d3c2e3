#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plan/program.h"
#include "shape/evaluate.h"

namespace pliant::cuda {

/// Stands for the memory in which a library left a step's plain result.
constexpr BufferId kResultBuffer = -2;

/// A step's program over as few axes as will do, and at least one. Its points keep their order.
struct Space {
  Dims shape;
  Program program;
  /// The longest chain of reductions.
  int stages = 0;

  size_t last_axis() const { return shape.size() - 1; }
  const Instruction& instruction(int number) const { return program.code[static_cast<size_t>(number)]; }
  /// Whether a write is made once a row, and not at every point.
  bool is_row_write(const Write& write) const;
};

/// The last axis stays apart if it is reduced, or holds a product's columns. With `result_storage`, the primitive's
/// result is instead loaded from kResultBuffer, where it lies densely.
Space make_space(const Plan& plan, const Step& step, std::optional<DType> result_storage = std::nullopt);

/// The values of Dims at one shape and one point. It keeps the Dims that it has seen, to be quick at the next shape.
class Sizes {
 public:
  void bind(std::span<const int64_t> symbols);
  /// Sets every index to 0, but that of `axis`, if given, to 1.
  void move_to(std::optional<size_t> axis);
  int64_t operator()(Dim dim);

 private:
  DimProgram program_;
  std::vector<int64_t> symbols_;
  std::vector<int64_t> indices_ = std::vector<int64_t>(kLargestRank);
  std::vector<int64_t> slots_;
};

}  // namespace pliant::cuda
