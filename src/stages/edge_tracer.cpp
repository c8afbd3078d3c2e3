#include "stages/edge_tracer.h"

#include <algorithm>

#include "shape/parts.h"

namespace pliant {
namespace {

const TraceOptions kLowering{.lower = true};
const Graph kNoInputs;

/// A number that can be a size gets a size's bounds, which the simplifier makes much of.
Interval bounds_of(const Number& number, int64_t least) {
  if (least < 0 || number.value < 0) return {};
  return {std::min(least, number.value), number.value <= kLargestAxis ? kLargestAxis : Interval{}.high};
}

}  // namespace

EdgeTracer::EdgeTracer(const Scope& scope, const Frame& frame, std::span<const StageTrace* const> earlier,
                       const NumberSet& pinned, const std::shared_ptr<DimPool>& dims, StageTrace& stage)
    : Tracer(kNoInputs, dims, kLowering),
      scope_(scope),
      frame_(frame),
      earlier_(earlier),
      pinned_(pinned),
      stage_(stage) {
  scopes_ = scope.graphs();
  has_hint_ = true;
}

std::optional<Cut> EdgeTracer::try_node(const Node& node) {
  std::vector<Step>& steps = trace_.plan.steps;
  const ptrdiff_t earlier_steps = std::ssize(steps);
  try {
    trace_node(node);
    return std::nullopt;
  } catch (const Cut& cut) {
    // The passes drop the node's other steps as unused, but keep one that only reports.
    const auto only_reports = [](const Step& step) { return buffers_written(step).empty(); };
    steps.erase(std::remove_if(steps.begin() + earlier_steps, steps.end(), only_reports), steps.end());
    return cut;
  }
}

std::optional<Value> EdgeTracer::find_outside(const std::string& name) {
  const std::optional<Slot> slot = scope_.find(name);
  if (!slot || scope_.weight(*slot) != nullptr || !frame_[*slot]) return std::nullopt;
  std::vector<const Form*> earlier;
  for (const StageTrace* trace : earlier_) {
    const auto found = std::ranges::find(trace->imports, *slot, &StageTrace::Edge::slot);
    if (found != trace->imports.end()) earlier.push_back(&found->form);
  }
  Form form;
  Value value = import_value(name, *frame_[*slot], std::move(earlier), form);
  stage_.imports.push_back({*slot, std::move(form)});
  return value;
}

Value EdgeTracer::import_value(const std::string& name, const RunValue& value, std::vector<const Form*> earlier,
                               Form& form) {
  form = {value.kind, value.type};
  std::erase_if(earlier, [&](const Form* other) {
    return other->kind != value.kind || other->sizes.size() != value.sizes.size() ||
           other->items.size() != value.items.size();
  });
  if (value.kind != ValueKind::kTensor) {
    std::vector<Value> items;
    for (size_t i = 0; i < value.items.size(); ++i) {
      std::vector<const Form*> earlier_items;
      for (const Form* other : earlier) earlier_items.push_back(&other->items[i]);
      items.push_back(import_value(name, *value.items[i], earlier_items, form.items.emplace_back()));
    }
    return {{}, -1, "", value.kind, std::make_shared<const std::vector<Value>>(std::move(items))};
  }

  const auto varies = [&](const Number& number, const auto& differs) {
    return !pinned_.contains(&number) && (number.origin != Number::kConstant || std::ranges::any_of(earlier, differs));
  };
  Dims shape;
  for (size_t axis = 0; axis < value.sizes.size(); ++axis) {
    const Number& size = value.sizes[axis];
    const bool is_free =
        !value.elements && varies(size, [&](const Form* other) { return other->sizes[axis].dim != size.value; });
    shape.push_back(is_free ? symbol_for(size, bounds_of(size, std::max<int64_t>(size.least, 0))) : size.value);
    form.sizes.push_back({shape.back()});
  }
  if (!value.elements) {
    form.input = trace_.plan.inputs.size();
    Value input = add_input(name, value.type, shape);
    inputs_[input.buffer] = *form.input;
    return input;
  }

  Dims elements;
  form.elements.emplace();
  for (size_t i = 0; i < value.elements->size(); ++i) {
    const Number& element = (*value.elements)[i];
    const bool is_free = varies(element, [&](const Form* other) {
      return other->elements && other->elements->size() == value.elements->size() &&
             (*other->elements)[i].dim != element.value;
    });
    const Interval bounds = value.type == DType::kBool ? Interval{0, 1} : bounds_of(element, element.least);
    elements.push_back(is_free ? symbol_for(element, bounds) : element.value);
    form.elements->push_back({elements.back()});
  }
  return known(value.type, shape, std::move(elements));
}

Dim EdgeTracer::symbol_for(const Number& number, Interval bounds) {
  const auto tied = by_origin_.find(number.origin);
  Dim symbol;
  if (tied != by_origin_.end()) {
    symbol = tied->second;
  } else {
    symbol = trace_.plan.dims->symbol(static_cast<int>(hint_.size()), bounds);
    trace_.symbols.emplace_back();
    hint_.push_back(number.value);
    if (number.origin != Number::kConstant) by_origin_[number.origin] = symbol;
  }
  symbol_uses_.emplace_back(&number, symbol);
  return symbol;
}

void EdgeTracer::export_value(Slot slot) {
  const std::string& name = scope_.name(slot);
  stage_.exports.push_back({slot, export_form(name, find(name))});
}

Form EdgeTracer::export_form(const std::string& name, const Value& value) {
  Form form{value.kind, value.type};
  if (value.kind != ValueKind::kTensor) {
    for (size_t i = 0; value.items && i < value.items->size(); ++i)
      form.items.push_back(export_form(name, (*value.items)[i]));
    return form;
  }
  for (const Dim size : value.shape) form.sizes.push_back({size, stage_.sizes.add(size), least_size(size)});
  if (value.elements) {
    form.elements.emplace();
    for (const Dim element : *value.elements) {
      const bool is_size = !is_float(value.type) && element.bounds().low >= 0;
      form.elements->push_back({element, stage_.sizes.add(element),
                                is_size ? std::min<int64_t>(element.bounds().low, 1) : Number::kUnbounded});
    }
  } else if (const auto passed = inputs_.find(value.buffer); passed != inputs_.end()) {
    form.input = passed->second;
  } else {
    const auto [entry, is_new] = outputs_.try_emplace(value.buffer, trace_.plan.outputs.size());
    if (is_new) add_output(name, value);
    form.output = entry->second;
  }
  return form;
}

/// A size that follows from the sizes of a picture is seldom 0. One that follows from a count often is.
int64_t EdgeTracer::least_size(Dim size) const {
  const auto is_count = [](Dim part) { return part.kind() == DimKind::kSymbol && part.bounds().low < 1; };
  return is_positive(size) || std::ranges::none_of(parts_of({&size, 1}), is_count) ? 1 : 0;
}

NumberSet EdgeTracer::finish() {
  std::unordered_set<Dim> demands;
  for (const Condition& condition : trace_.conditions) {
    stage_.condition_places.push_back(stage_.sizes.add(condition.holds));
    if (condition.rule != Rule::kGuard) demands.insert(condition.holds);
  }
  NumberSet fixed;
  for (const auto& [number, symbol] : symbol_uses_) {
    if (demands.contains(equal(symbol, number->value))) fixed.insert(number);
  }
  stage_.symbol_count = hint_.size();
  stage_.conditions = std::move(trace_.conditions);
  stage_.plan = std::move(trace_.plan);
  return fixed;
}

}  // namespace pliant
