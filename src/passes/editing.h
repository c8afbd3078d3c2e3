#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "plan/plan.h"
#include "shape/index_map.h"

// What passes share for looking at steps and changing them.
namespace pliant {

/// Which steps touch each buffer, by their place in the plan.
class Uses {
 public:
  explicit Uses(const Plan& plan);

  std::vector<size_t>& readers(BufferId id) { return readers_[static_cast<size_t>(id)]; }
  const std::vector<size_t>& readers(BufferId id) const { return readers_[static_cast<size_t>(id)]; }
  /// The step that writes a temporary, if there is just one and it is no Routine.
  std::optional<size_t> producer(BufferId id) const;
  /// The same, if the temporary also has just one reader.
  std::optional<size_t> private_producer(BufferId id) const;
  /// Whether a Routine reads or fills the buffer, which must then keep its layout and its type.
  bool is_pinned(BufferId id) const { return pinned_[static_cast<size_t>(id)]; }
  /// Notes that step `to` has taken over the reads of `step`, which is at `from`.
  void move_reads(const Step& step, size_t from, size_t to);

 private:
  std::vector<std::vector<size_t>> readers_;
  std::vector<std::vector<size_t>> writers_;
  std::vector<bool> pinned_;
};

/// `size` for every symbol, for choices that may affect speed but not results.
std::vector<int64_t> typical_symbols(const Plan& plan, int64_t size);

bool is_map(const Step& step);
/// Such a step has no stores.
bool is_routine(const Step& step);
/// The distinct loads in a step's expressions.
std::vector<Expr> loads_of(const Step& step);
bool contains(const Expr& root, const std::function<bool(const Expr&)>& test);

/// Whether a load stays inside its buffer even where a guard around it is false.
bool never_strays(const Plan& plan, const Expr& load);

/// A load with no guard, at a position that does not depend on data.
bool is_plain_load(const Expr& expr);
/// Whether working the value out again costs no more than loading it: it is a load itself, or a little arithmetic on
/// positions and sizes.
bool is_free(const Expr& value);
/// The positions, guards and sizes in some expressions.
Dims dims_of(const std::vector<Expr>& roots);
/// `value` where `guard` holds, and 0 with no stray load where it does not.
Expr guard_loads(const Plan& plan, const Expr& value, Dim guard);

/// The value of a Map that only copies, perhaps times a constant.
struct ScaledLoad {
  Expr load;
  double scale = 1;
};
std::optional<ScaledLoad> as_scaled_load(const Expr& value);

/// For a step with one store whose indices are its own, in some order: the buffer's axis for each axis of the step.
/// That is -1 for an axis of size 1, and for a reduced axis that the result lacks.
std::optional<std::vector<int>> plain_store_axes(const Step& step);
/// Whether the step has one store, which fills its buffer in the order in which the step walks.
bool stores_in_order(const Plan& plan, const Step& step);

/// Passes each part of a step's stores through `change`. A place itself stays as it is.
void rewrite_values(Step& step, const std::function<Expr(const Expr&)>& change);
/// Passes each part of a step's stores through `change`, places too.
void rewrite_stores(Step& step, const std::function<Expr(const Expr&)>& change);
/// Gives a step the iteration space `shape`, in which its old indices are `old_indices`. Views are left alone.
void reindex(Step& step, Dims shape, Dims old_indices);
/// Axis k of the step becomes what axis `order[k]` was.
void reorder_axes(DimPool& pool, Step& step, const std::vector<size_t>& order);
Expr substitute_indices(const Expr& expr, Dims indices);

/// The view that reads `position`, a function of the indices of `shape`, if it is affine.
std::optional<View> view_at(BufferId buffer, Dim position, const Dims& shape);

/// Replaces each step that has a list of replacements.
void replace_steps(Plan& plan, std::vector<std::vector<Step>> replacements);
void add_nodes(Step& step, const std::vector<std::string>& nodes);

}  // namespace pliant
