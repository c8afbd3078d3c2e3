#pragma once

#include <memory>
#include <string>

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

struct BoundEpilogue {
  /// Defines this type, to be passed by value:
  ///
  ///   struct Epilogue {
  ///     struct Column;   // operands that depend on the column alone
  ///     struct Element;  // other operands, as raw bits
  ///     Column load_column(int col) const;
  ///     Element load(int row, int col) const;
  ///     void store(int row, int col, float (&acc)[8], const Column&, const Element&) const;
  ///   };
  ///
  /// `row` counts through all axes of the step but the last. `col` is a multiple of 8, and the first of 8 columns.
  /// Both must be in range; the columns after `col` need not be.
  std::string source;
  Parameter parameter;
};

/// Generates the stores of a MatMul or a Conv whose result is a float.
class EpilogueGenerator {
 public:
  explicit EpilogueGenerator(const StepContext& context);
  ~EpilogueGenerator();

  /// The source is the same for most shapes.
  BoundEpilogue bind(const Binding& binding);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pliant::cuda
