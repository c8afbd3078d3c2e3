#include "contract/variants.h"

#include "base/fail.h"

namespace pliant {
namespace {

constexpr size_t kMostVariants = 64;

TraceOptions options_for(const Signature& signature, DimPool& dims, const Point& hint) {
  TraceOptions options{.hint = hint};
  const SymbolSet empty = empty_axes_at(signature, hint);
  for (int id = 0; id < signature.count() && !empty.empty(); ++id) {
    options.replacements.push_back(contains(empty, id) ? Dim()
                                                       : dim_of(signature.graph(), signature.symbol(id), id, dims));
  }
  return options;
}

std::optional<Judgement> judge_with(const std::shared_ptr<const Variant>& variant, const Point& point) {
  const std::optional<size_t> broken = variant->checklist().first_false(point);
  const bool covers = broken ? variant->condition(*broken).rule != Rule::kGuard : variant->trace().complete;
  return covers ? std::optional(Judgement{variant, broken}) : std::nullopt;
}

}  // namespace

void Checklist::add(const Condition& condition, size_t index) {
  const size_t slot = program_.add(condition.holds);
  is_listed_.resize(program_.size());
  if (!is_listed_[slot]) slots_.emplace_back(slot, index);
  is_listed_[slot] = true;
}

const int64_t* Checklist::run(const Point& point) const {
  thread_local std::vector<int64_t> values;
  if (values.size() < program_.size()) values.resize(program_.size());
  program_.run(point, {}, std::span(values).first(program_.size()));
  return values.data();
}

std::optional<size_t> Checklist::first_false(const Point& point) const {
  const int64_t* values = run(point);
  for (const auto& [slot, index] : slots_) {
    if (values[slot] == 0) return index;
  }
  return std::nullopt;
}

std::vector<size_t> Checklist::all_false(const Point& point) const {
  const int64_t* values = run(point);
  std::vector<size_t> indices;
  for (const auto& [slot, index] : slots_) {
    if (values[slot] == 0) indices.push_back(index);
  }
  return indices;
}

SymbolSet empty_axes_at(const Signature& signature, const Point& point) {
  SymbolSet empty;
  for (int id = 0; id < signature.count(); ++id) {
    if (point[id] == 0 && !signature.symbol(id).is_value) empty.push_back(id);
  }
  return empty;
}

Variant::Variant(const Signature& signature, const std::shared_ptr<DimPool>& dims, const Point& hint)
    : options_(options_for(signature, *dims, hint)),
      empty_axes_(empty_axes_at(signature, hint)),
      trace_(pliant::trace(signature.graph(), dims, options_)) {
  for (size_t i = 0; i < trace_.conditions.size(); ++i) checklist_.add(condition(i), i);
}

const SymbolSet& Variant::symbols_of(size_t condition) const {
  std::call_once(symbols_found_, [this] {
    SymbolFinder symbols_in;
    SymbolSet choosers = empty_axes_;
    for (const Condition& each : trace_.conditions) {
      const SymbolSet& own = symbols_in(each.holds);
      if (each.rule == Rule::kGuard) choosers = united(choosers, own);
      symbols_.push_back(own.empty() ? choosers : own);
    }
  });
  return symbols_[condition];
}

Variants::Variants(const Graph& graph, std::shared_ptr<DimPool> dims)
    : signature_(graph), dims_(std::move(dims)), list_(std::make_shared<const List>()) {
  judge(signature_.usual_point());
}

std::shared_ptr<const Variants::List> Variants::known() const {
  const std::lock_guard lock(list_mutex_);
  return list_;
}

std::optional<Judgement> Variants::judge_if_traced(const Point& point) const {
  const SymbolSet empty = empty_axes_at(signature_, point);
  const std::shared_ptr<const List> list = known();
  for (const auto& variant : *list) {
    if (variant->empty_axes() != empty) continue;
    if (auto judgement = judge_with(variant, point)) return judgement;
  }
  return std::nullopt;
}

Judgement Variants::judge(const Point& point) const {
  if (auto judgement = judge_if_traced(point)) return *judgement;
  const std::lock_guard tracing(tracing_);
  if (auto judgement = judge_if_traced(point)) return *judgement;

  const auto variant = std::make_shared<const Variant>(signature_, dims_, point);
  const std::optional<Judgement> judgement = judge_with(variant, point);
  if (!judgement)
    fail_internal("a trace of '{}' does not cover the shapes that it was made for", signature_.graph().name);
  auto list = std::make_shared<List>(*known());
  // The first ones serve the usual shapes, so they stay.
  if (list->size() == kMostVariants) list->erase(list->begin() + kMostVariants / 2);
  list->push_back(variant);
  const std::lock_guard lock(list_mutex_);
  list_ = std::move(list);
  return *judgement;
}

}  // namespace pliant
