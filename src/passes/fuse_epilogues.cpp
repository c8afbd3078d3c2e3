#include <algorithm>

#include "passes/editing.h"
#include "passes/inverse.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// `product` with the stores of `map` in place of its own, whose result `map` reads through `load`.
std::optional<Step> fuse(const Plan& plan, const Step& product, const Step& map, const Expr& load) {
  const Store& stored = product.stores[0];
  const std::optional<Inverse> inverse =
      Inverse::of(*plan.dims, map.shape, plan.position(load), pliant::product(plan.buffer(load->buffer).shape));
  if (!inverse) return std::nullopt;
  const Inverse::Reader reader = inverse->reader_of(plan.position(stored.place));
  const Dim guard = both(stored.place->dim, reader.exists);

  Step fused = map;
  reindex(fused, product.shape, reader.indices);
  rewrite_stores(fused, [&](const Expr& expr) {
    if (expr->op != Op::kLoad) return expr;
    if (expr->buffer == load->buffer) return stored.value;
    ExprNode other = *expr;
    const bool is_written = std::any_of(map.stores.begin(), map.stores.end(),
                                        [&](const Store& store) { return store.place->buffer == other.buffer; });
    if (is_written || !never_strays(plan, expr)) other.dim = both(other.dim, guard);
    return rebuild(std::move(other));
  });
  fused.primitive = product.primitive;
  fused.nodes = product.nodes;
  add_nodes(fused, map.nodes);
  return fused;
}

bool can_be_epilogue(const Step& step) {
  const auto is_awkward = [](const Expr& expr) { return is_reduction(expr->op) || expr->op == Op::kCheckIndex; };
  return is_map(step) && std::none_of(step.stores.begin(), step.stores.end(), [&](const Store& store) {
           return !store.place->args.empty() || contains(store.value, is_awkward);
         });
}

}  // namespace

void fuse_epilogues(Plan& plan) {
  Uses uses(plan);
  for (size_t reader = 0; reader < plan.steps.size(); ++reader) {
    Step& map = plan.steps[reader];
    if (!can_be_epilogue(map)) continue;
    const std::vector<Expr> loads = loads_of(map);
    std::optional<Step> best;
    size_t best_producer = 0;
    for (const Expr& load : loads) {
      const std::optional<size_t> producer = uses.private_producer(load->buffer);
      if (!producer || (best && *producer < best_producer) || load->dim != 1 || !load->args.empty()) continue;
      const Step& product = plan.steps[*producer];
      const auto same_buffer = [&](const Expr& other) { return other->buffer == load->buffer; };
      if (is_map(product) || std::holds_alternative<Attention>(product.primitive) || product.stores.size() != 1 ||
          std::count_if(loads.begin(), loads.end(), same_buffer) > 1) {
        continue;
      }
      if (std::optional<Step> fused = fuse(plan, product, map, load)) {
        best = std::move(fused);
        best_producer = *producer;
      }
    }
    if (!best) continue;
    // The product moves to the Map's place, where everything that either reads is ready.
    uses.move_reads(plan.steps[best_producer], best_producer, reader);
    plan.steps[best_producer].stores.clear();
    map = std::move(*best);
  }
}

}  // namespace pliant
