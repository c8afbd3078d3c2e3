#pragma once

#include <map>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/codegen/map_layout.h"
#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Generates the kernel of a Map step, or of the stores of a step whose result a library has computed.
class MapGenerator {
 public:
  /// `result_storage` is the type in which that result lies.
  explicit MapGenerator(const StepContext& context, std::optional<DType> result_storage = std::nullopt);

  KernelLaunch bind(const Binding& binding, Pointer result = {});
  /// With the kernel that serves every shape.
  KernelLaunch bind_plainly(const Binding& binding);

 private:
  struct Variant {
    std::string source;
    ArgumentList arguments;
    /// What the grid counts through: runs of lanes, or rows.
    Dim items;
  };

  Variant generate(const MapLayout& layout) const;
  KernelLaunch launch(const MapLayout& layout, Pointer result);

  StepContext context_;
  Space space_;
  Sizes sizes_;
  std::map<MapLayout, Variant> variants_;
};

std::unique_ptr<StepKernel> choose_map(const StepContext& context);
std::unique_ptr<StepKernel> choose_plain_map(const StepContext& context);

}  // namespace pliant::cuda
