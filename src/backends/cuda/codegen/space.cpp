#include "backends/cuda/codegen/space.h"

#include <algorithm>

#include "shape/index_map.h"

namespace pliant::cuda {
namespace {

std::vector<Dim*> dims_of(Program& program) {
  std::vector<Dim*> dims;
  for (Instruction& instruction : program.code) dims.insert(dims.end(), {&instruction.dim, &instruction.guard});
  for (Write& write : program.writes) dims.insert(dims.end(), {&write.position, &write.guard});
  std::erase_if(dims, [](const Dim* dim) { return !dim->has_index(); });
  return dims;
}

// Whether one step along `outer` is the same as `extent` steps along `inner`, to all of `dims`.
bool continues(const std::vector<Dim*>& dims, size_t outer, size_t inner, Dim extent) {
  return std::ranges::all_of(dims, [&](const Dim* dim) {
    if (!dim->uses_axis(outer) && !dim->uses_axis(inner)) return true;
    const std::optional<Dim> large = stride_along(*dim, outer);
    const std::optional<Dim> small = stride_along(*dim, inner);
    return large && small && *large == *small * extent;
  });
}

void load_result(Program& program, DType storage, Dim position) {
  for (Instruction& instruction : program.code) {
    if (instruction.op != Op::kResult) continue;
    instruction = {
        .op = Op::kLoad, .type = instruction.type, .storage = storage, .buffer = kResultBuffer, .dim = position};
  }
}

void update_index_masks(Space& space) {
  const uint64_t last = uint64_t{1} << space.last_axis();
  for (Instruction& instruction : space.program.code) {
    uint64_t mask = instruction.dim.index_mask() | instruction.guard.index_mask();
    for (const int arg : instruction.args) mask |= space.instruction(arg).index_mask;
    if (instruction.op == Op::kResult) mask = 2 * last - 1;
    instruction.index_mask = is_reduction(instruction.op) ? mask & ~last : mask;
    space.stages = std::max(space.stages, instruction.stage);
  }
}

}  // namespace

bool Space::is_row_write(const Write& write) const {
  uint64_t mask = write.position.index_mask() | write.guard.index_mask();
  if (write.indirect >= 0) mask |= instruction(write.indirect).index_mask;
  return stages > 0 && (mask >> last_axis()) == 0;
}

Space make_space(const Plan& plan, const Step& step, std::optional<DType> result_storage) {
  Space space{.program = make_program(plan, step)};
  if (result_storage) load_result(space.program, *result_storage, ravel(plan.dims->indices(step.shape), step.shape));
  const bool last_apart = has_reduction(step) || (!result_storage && !std::holds_alternative<Map>(step.primitive));
  const std::vector<Dim*> dims = dims_of(space.program);

  // Each run of axes becomes one, which takes the place of the run's innermost axis.
  std::vector<size_t> innermost;
  for (size_t axis = 0; axis < step.shape.size(); ++axis) {
    const Dim extent = step.shape[axis];
    const bool apart = last_apart && axis + 1 == step.shape.size();
    if (extent == Dim(1) && !apart) continue;
    if (!apart && !innermost.empty() && continues(dims, innermost.back(), axis, extent)) {
      innermost.back() = axis;
      space.shape.back() = space.shape.back() * extent;
    } else {
      innermost.push_back(axis);
      space.shape.push_back(extent);
    }
  }

  Dims indices(step.shape.size(), 0);
  for (size_t axis = 0; axis < innermost.size(); ++axis) {
    indices[innermost[axis]] = plan.dims->index(axis, space.shape[axis]);
  }
  Substitution substitution = Substitution::of_indices(indices);
  for (Dim* dim : dims) *dim = substitution(*dim);
  if (space.shape.empty()) space.shape.emplace_back(1);
  update_index_masks(space);
  return space;
}

void Sizes::bind(std::span<const int64_t> symbols) {
  symbols_.assign(symbols.begin(), symbols.end());
  move_to(std::nullopt);
}

void Sizes::move_to(std::optional<size_t> axis) {
  std::ranges::fill(indices_, 0);
  if (axis) indices_[*axis] = 1;
  slots_.clear();
}

int64_t Sizes::operator()(Dim dim) {
  if (dim.is_constant()) return dim.constant();
  const size_t slot = program_.add(dim);
  if (slot >= slots_.size()) {
    slots_.resize(program_.size());
    program_.run(symbols_, indices_, slots_);
  }
  return slots_[slot];
}

}  // namespace pliant::cuda
