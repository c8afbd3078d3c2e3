#include <algorithm>
#include <numeric>

#include "passes/editing.h"
#include "passes/fold_constants.h"
#include "passes/inlining.h"
#include "passes/passes.h"
#include "shape/evaluate.h"

namespace pliant {
namespace {

/// Keeps kernels quick to compile, and this pass linear.
constexpr size_t kMostOperations = 256;
/// A step costs less to compute than to launch if it has at most this many elements for each unit of a free size.
constexpr int64_t kTinyStep = 2048;
constexpr BufferId kNoProduct = -1;

size_t operation_count(const Step& step) {
  size_t count = 0;
  visit(expressions_of(step), [&](const Expr&) { ++count; });
  return count;
}

uint64_t axes_used(const Expr& load) {
  uint64_t mask = 0;
  for (const Dim index : load->indices) mask |= index.index_mask();
  return mask;
}

/// The axes of `step` along which `load` reads the same element again and again.
std::vector<size_t> repeated_axes(const Step& step, const Expr& load) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < step.shape.size(); ++axis) {
    if (step.shape[axis] != 1 && ((axes_used(load) >> axis) & 1U) == 0) axes.push_back(axis);
  }
  return axes;
}

class Inliner {
 public:
  explicit Inliner(Plan& plan) : plan_(plan), uses_(plan), constant_(constant_buffers(plan)) {
    product_.assign(plan.buffers.size(), kNoProduct);
    for (const Step& step : plan.steps) {
      if (!is_routine(step)) product_[target(step)] = product_behind(step);
    }
  }

  /// From the outputs backwards, so that the branches of x * f(x) meet in one step before x is looked at.
  bool sweep() {
    bool changed = false;
    for (size_t reader = plan_.steps.size(); reader-- > 0;) {
      while (!plan_.steps[reader].stores.empty() && is_map(plan_.steps[reader]) && inline_one(reader)) changed = true;
    }
    return changed;
  }

  /// Computes a step again in each of its readers, where that costs next to nothing: it is tiny, or only joins tensors.
  bool duplicate() {
    bool changed = false;
    for (size_t number = 0; number < plan_.steps.size(); ++number) {
      Step& source = plan_.steps[number];
      if (source.stores.empty() || !is_map(source) || has_reduction(source) || constant_[target(source)]) continue;
      const auto id = static_cast<BufferId>(target(source));
      if (!uses_.producer(id) || product_[target(source)] != kNoProduct) continue;
      const std::vector<size_t> readers = uses_.readers(id);
      std::vector<Step> merged;
      for (const size_t reader : readers) {
        if (std::optional<Step> step = with_copy_of(source, plan_.steps[reader])) merged.push_back(std::move(*step));
      }
      if (merged.size() != readers.size()) continue;
      for (size_t k = 0; k < readers.size(); ++k) {
        plan_.steps[readers[k]] = std::move(merged[k]);
        uses_.move_reads(source, number, readers[k]);
        product_[target(plan_.steps[readers[k]])] = product_behind(plan_.steps[readers[k]]);
      }
      source.stores.clear();
      changed = true;
    }
    return changed;
  }

 private:
  bool is_tiny(const Step& step) const {
    // A picture's feature map can look tiny at one size, but outgrows the bound at the other.
    const auto fits = [&](int64_t size) {
      return evaluate(product(step.shape), typical_symbols(plan_, size)) <= kTinyStep * size;
    };
    return fits(64) && fits(4096);
  }

  std::optional<Step> with_copy_of(const Step& source, Step reader) const {
    // A reader that only copies may yet become a view, and cost nothing.
    if (!is_map(reader) || as_scaled_load(reader.stores[0].value)) return std::nullopt;
    const bool only_joins = !contains(source.stores[0].value, [](const Expr& expr) {
      return is_float(expr->type) && expr->op != Op::kSelect && expr->op != Op::kLoad && expr->op != Op::kConstant;
    });
    const auto id = static_cast<BufferId>(target(source));
    const std::vector<Expr> loads = loads_of(reader);
    const auto count = std::count_if(loads.begin(), loads.end(), [&](const Expr& load) { return load->buffer == id; });
    const bool is_smaller =
        less(product(reader.shape), product(source.shape)) != 0 && product(reader.shape) != product(source.shape);
    if (!(is_tiny(source) && is_tiny(reader)) && !(only_joins && count == 1 && is_smaller)) return std::nullopt;
    bool done = true;
    rewrite_values(reader, [&](const Expr& expr) {
      if (expr->op != Op::kLoad || expr->buffer != id) return expr;
      const std::optional<Expr> value = inlined(plan_, source, expr);
      done = done && value.has_value();
      return value.value_or(expr);
    });
    add_nodes(reader, source.nodes);
    return done && operation_count(reader) <= kMostOperations / 2 ? std::optional(reader) : std::nullopt;
  }

  static size_t target(const Step& step) { return static_cast<size_t>(step.stores[0].place->buffer); }

  /// The primitive whose epilogue this step could be all by itself.
  BufferId product_behind(const Step& step) const {
    if (!is_map(step)) return step.stores[0].place->buffer;
    BufferId behind = kNoProduct;
    for (const Expr& load : loads_of(step)) {
      if (constant_[static_cast<size_t>(load->buffer)]) continue;
      const BufferId source = product_[static_cast<size_t>(load->buffer)];
      if (source == kNoProduct || (behind != kNoProduct && behind != source) || load->dim != 1) return kNoProduct;
      behind = source;
    }
    const bool fits =
        behind != kNoProduct && !has_reduction(step) && product(step.shape) == product(plan_.buffer(behind).shape);
    return fits ? behind : kNoProduct;
  }

  bool inline_one(size_t reader) {
    Step& step = plan_.steps[reader];
    const std::vector<Expr> loads = loads_of(step);
    std::vector<std::pair<size_t, Expr>> candidates;
    for (const Expr& load : loads) {
      const std::optional<size_t> producer = uses_.private_producer(load->buffer);
      const auto same_buffer = [&](const Expr& other) { return other->buffer == load->buffer; };
      if (producer && load->args.empty() && std::count_if(loads.begin(), loads.end(), same_buffer) == 1) {
        candidates.emplace_back(*producer, load);
      }
    }
    std::sort(candidates.begin(), candidates.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
    for (const auto& [producer, load] : candidates) {
      Step& source = plan_.steps[producer];
      if (!is_worthwhile(source, step) || !merge(source, load, step)) continue;
      uses_.move_reads(source, producer, reader);
      source.stores.clear();
      return true;
    }
    return false;
  }

  bool is_worthwhile(const Step& source, const Step& reader) const {
    if (!is_map(source) || !plain_store_axes(source)) return false;
    // These two have better homes: one is folded, the other becomes an epilogue.
    if (constant_[target(source)] && !constant_[target(reader)]) return false;
    if (product_[target(source)] != kNoProduct && product_[target(source)] != product_[target(reader)]) return false;
    return operation_count(source) + operation_count(reader) <= kMostOperations;
  }

  bool merge(const Step& source, const Expr& load, Step& reader) const {
    Step merged = reader;
    const bool reduces = has_reduction(source);
    const std::vector<size_t> repeated = repeated_axes(reader, load);
    if (reduces) {
      if (!align_rows(source, load, merged)) return false;
    } else if (!repeated.empty() && !(has_reduction(reader) && repeated == std::vector{reader.shape.size() - 1})) {
      return false;
    }
    const Dim row = reduces ? plan_.dims->index(merged.shape.size() - 1, merged.shape.back()) : 0;
    bool done = false;
    rewrite_values(merged, [&](const Expr& expr) {
      if (expr->op != Op::kLoad || expr->buffer != load->buffer) return expr;
      const std::optional<Expr> value = inlined(plan_, source, expr, row);
      done = value.has_value();
      return value.value_or(expr);
    });
    if (!done) return false;
    if (reduces && !has_reduction(reader)) merged.nodes = source.nodes;
    add_nodes(merged, source.nodes);
    add_nodes(merged, reader.nodes);
    reader = std::move(merged);
    return true;
  }

  /// Makes the reader's last axis the one that `source` reduces along, if each row is then computed just once.
  bool align_rows(const Step& source, const Expr& load, Step& reader) const {
    const Dim length = source.shape.back();
    if (length == 1) return false;
    const std::vector<size_t> repeated = repeated_axes(reader, load);
    const int stored_axis = plain_store_axes(source).value().back();
    size_t row_axis = 0;
    if (stored_axis >= 0) {
      const Dim index = load->indices[static_cast<size_t>(stored_axis)];
      if (index.kind() != DimKind::kIndex || !repeated.empty()) return false;
      row_axis = static_cast<size_t>(index.id());
      const auto uses_row = [&](Dim other) { return other.uses_axis(row_axis); };
      if (std::count_if(load->indices.begin(), load->indices.end(), uses_row) > 1) return false;
    } else if (repeated.size() == 1) {
      row_axis = repeated[0];
    } else {  // the reader only finishes each row's result
      if (!repeated.empty() || has_reduction(reader) ||
          product(reader.shape) != product(plan_.buffer(load->buffer).shape))
        return false;
      row_axis = reader.shape.size();
      reader.shape.push_back(length);
    }
    if (reader.shape[row_axis] != length || load->dim.uses_axis(row_axis)) return false;
    if (has_reduction(reader)) return row_axis + 1 == reader.shape.size();
    std::vector<size_t> order(reader.shape.size());
    std::iota(order.begin(), order.end(), size_t{0});
    std::rotate(order.begin() + static_cast<ptrdiff_t>(row_axis), order.begin() + static_cast<ptrdiff_t>(row_axis) + 1,
                order.end());
    reorder_axes(*plan_.dims, reader, order);
    return true;
  }

  Plan& plan_;
  Uses uses_;
  std::vector<bool> constant_;
  std::vector<BufferId> product_;
};

}  // namespace

void inline_maps(Plan& plan) {
  Inliner inliner(plan);
  while (inliner.sweep() || inliner.duplicate()) {
  }
}

}  // namespace pliant
