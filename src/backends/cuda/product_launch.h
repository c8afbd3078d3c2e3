#pragma once

#include <optional>
#include <string>

#include "backends/cuda/codegen/epilogue.h"
#include "backends/cuda/problem.h"

// What the launches of kernels/direct.cuh and kernels/few_rows.cuh have in common.
namespace pliant::cuda {

/// A product's operands, for the kernels that take ProductArguments.
struct ProductOperands {
  ProductSizes sizes;
  /// Where the operands start in their buffers, in elements.
  int64_t a_offset = 0;
  int64_t b_offset = 0;

  bool fits() const;
  /// Whether eight neighbours along that axis can be read at once.
  bool a_packs_along_depth() const;
  bool b_packs_along_depth() const;
  bool b_packs_along_columns() const;
  Parameter arguments(Pointer a, Pointer b) const;
};

struct EpilogueCall {
  std::string name;
  /// The file in kernels/ that defines `function`, which takes the arguments and the epilogue.
  std::string header;
  std::string function;
  std::string arguments_type;
  int64_t blocks = 1;
  int threads = 1;
  Pointer weights;
  /// The first lines of the source.
  std::string prelude;
};

StepLaunches launch_with_epilogue(const EpilogueCall& call, Parameter arguments, BoundEpilogue epilogue);

}  // namespace pliant::cuda
