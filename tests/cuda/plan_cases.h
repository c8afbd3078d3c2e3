#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/plan.h"

// Plans made by hand, each aimed at one path through the code generator or a library.
namespace pliant::testing {

class PlanMaker {
 public:
  PlanMaker() { plan.dims = std::make_shared<DimPool>(); }

  Dim symbol(int id) const { return plan.dims->symbol(id, {0, kLargestAxis}); }
  Dims indices(const Dims& shape) const { return plan.dims->indices(shape); }
  BufferId input(DType type, Dims shape);
  BufferId output(DType type, Dims shape);
  /// Seeded noise.
  BufferId constant(DType type, const Shape& shape, float scale = 1);

  Expr load(BufferId id, Dims at, Dim guard = 1) const { return plan.load(id, std::move(at), guard); }
  /// A store to a new output, of the step's own shape.
  Store store(DType type, const Dims& shape, const Expr& value) {
    return {load(output(type, shape), indices(shape)), value};
  }
  void step(Dims shape, std::vector<Store> stores, Primitive primitive = Map());

  Plan plan;
};

struct PlanCase {
  std::string name;
  std::function<void(PlanMaker&)> build;
  /// The values of its symbols at each shape to try.
  std::vector<std::vector<int64_t>> shapes = {{}};

  Plan make() const;
};

std::vector<PlanCase> map_cases();
std::vector<PlanCase> product_cases();

}  // namespace pliant::testing
