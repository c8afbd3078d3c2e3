#include <numeric>

#include "ops/compose.h"
#include "ops/invoke.h"
#include "ops/registry.h"
#include "shape/terms.h"

// Operators that cut, join and pad.
namespace pliant {
namespace {

std::vector<size_t> first_axes(size_t count) {
  std::vector<size_t> axes(count);
  std::iota(axes.begin(), axes.end(), size_t{0});
  return axes;
}

/// Where a slice's bound lands on an axis: it counts from the end if negative, and is clamped to [low, high].
Dim resolve_bound(const Tracer& tracer, Dim bound, Dim size, Dim low, Dim high) {
  // Exporters write the ends of int64 or int32 for "all the way".
  if (bound.bounds().low >= kLargestAxis) return high;
  if (bound.bounds().high <= -kLargestAxis) return min(low, high);
  if (tracer.is_positive(bound)) return min(bound, high);
  return min(max(select(less(bound, 0), bound + size, bound), low), high);
}

Outputs slice(OpContext& op) {
  const Value& x = op.input(0);
  const Dims starts = op.list(1, "starts").value_or(Dims{});
  const Dims ends = op.list(2, "ends").value_or(Dims{});
  const std::vector<size_t> axes = op.axes(3, x.rank()).value_or(first_axes(std::min(starts.size(), x.rank())));
  const Dims steps = op.list(4, "steps").value_or(Dims(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in length");
  }
  Dims shape = x.shape;
  Dims first(x.rank(), 0);
  Dims stride(x.rank(), 1);
  for (size_t k = 0; k < axes.size(); ++k) {
    const size_t axis = axes[k];
    const Dim size = x.shape[axis];
    const int64_t step = std::clamp(op.tracer.decide(steps[k]), -kLargestAxis, kLargestAxis);
    if (step == 0) fail("it has a step of 0");
    const Dim last = step > 0 ? size : size - 1;
    first[axis] = starts[k] == 0 && step > 0 ? 0 : resolve_bound(op.tracer, starts[k], size, 0, last);
    const Dim end = resolve_bound(op.tracer, ends[k], size, step > 0 ? 0 : -1, last);
    const Dim count = ceil_div(step > 0 ? end - first[axis] : first[axis] - end, std::abs(step));
    shape[axis] = op.tracer.is_positive(count) ? count : max(count, 0);
    stride[axis] = step;
  }
  return {op.tracer.map(x.type, shape, [&](Dims i) {
    for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = first[axis] + i[axis] * stride[axis];
    return x.at(i);
  })};
}

Dims split_sizes(OpContext& op, const Operand& whole) {
  const size_t parts = op.node.outputs.size();
  if (const std::optional<Dims> given = op.list(1, "split"); given && !given->empty()) {
    if (given->size() != parts) fail("it has {} sizes for {} outputs", given->size(), parts);
    const std::string source = op.has_input(1) ? op.input(1).name : "";
    for (const Dim size : *given)
      op.tracer.require_at_least({size, source}, {0}, "splits into sizes that cannot be negative");
    op.tracer.require_equal(whole, {sum_of(*given), source},
                            "needs the axis that it splits and the sum of its parts to be equal");
    return *given;
  }
  const auto count = static_cast<int64_t>(parts);
  if (!op.has("num_outputs")) {
    op.tracer.require(equal(mod(whole.size, count), 0), Rule::kDivides,
                      "splits an axis into equal parts, so its size must be a multiple of their count",
                      {whole, {count}});
    return Dims(parts, floor_div(whole.size, count));
  }
  Dims sizes(parts, ceil_div(whole.size, count));
  const Dim taken = sizes[0] * (count - 1);
  op.tracer.require_at_least(whole, {taken}, "needs an axis large enough for all parts but the last");
  sizes.back() = whole.size - taken;
  return sizes;
}

Outputs split(OpContext& op) {
  if (op.node.outputs.empty()) fail("it has no outputs");
  const Value& x = op.input(0);
  const size_t axis = op.axis(0, x.rank());
  Outputs parts;
  Dim start = 0;
  for (const Dim size : split_sizes(op, x.size(axis))) {
    Dims shape = x.shape;
    shape[axis] = size;
    parts.push_back(op.tracer.map(x.type, shape, [&](Dims i) {
      i[axis] = i[axis] + start;
      return x.at(i);
    }));
    start = start + size;
  }
  return parts;
}

/// Picks among parts[first, last) by halving, so that many parts do not make a deep expression.
Expr pick_part(const std::vector<Value>& parts, const Dims& starts, size_t axis, Dims i, size_t first, size_t last) {
  if (last - first == 1) {
    const Dim after_start = first == 0 ? 1 : less_equal(starts[first], i[axis]);
    const Dim before_end = last == parts.size() ? 1 : less(i[axis], starts[last]);
    i[axis] = i[axis] - starts[first];
    return parts[first].at(i, both(after_start, before_end));
  }
  const size_t middle = (first + last) / 2;
  const Dim in_first_half = less(i[axis], starts[middle]);
  if (in_first_half == 1) return pick_part(parts, starts, axis, i, first, middle);
  if (in_first_half == 0) return pick_part(parts, starts, axis, i, middle, last);
  return select(condition_expr(in_first_half), pick_part(parts, starts, axis, i, first, middle),
                pick_part(parts, starts, axis, i, middle, last));
}

Outputs concat(OpContext& op) {
  std::vector<Value> parts = op.inputs();
  const Value first = parts.front();
  const size_t axis = normalise_axis(op.attribute<int64_t>("axis"), first.rank());
  Dims shape = first.shape;
  for (const Value& part : parts) {
    expect_same_type(first, part);
    if (part.rank() != first.rank())
      fail("'{}' has {} axes and '{}' has {}", first.name, first.rank(), part.name, part.rank());
    for (size_t k = 0; k < shape.size(); ++k) {
      if (k == axis || part.shape[k] == first.shape[k]) continue;
      const Dim size = op.tracer.require_equal(first.size(k), part.size(k),
                                               fmt::format("joins tensors that must be equally large on axis {}", k));
      if (size.is_constant()) shape[k] = size;
    }
  }
  std::erase_if(parts, [&](const Value& part) { return part.shape[axis] == 0; });
  if (parts.empty()) return {first};
  Dims starts;
  shape[axis] = 0;
  for (const Value& part : parts) {
    starts.push_back(shape[axis]);
    shape[axis] = shape[axis] + part.shape[axis];
  }
  return {op.tracer.map(first.type, shape,
                        [&](const Dims& i) { return pick_part(parts, starts, axis, i, 0, parts.size()); })};
}

/// The index that a padded position reads in a mode other than "constant".
Dim padded_source(const std::string& mode, Dim position, Dim size) {
  if (mode == "edge") return min(max(position, 0), size - 1);
  if (mode == "wrap") return mod(position, size);
  const Dim mirrored = max(position, -position);
  return min(mirrored, size * 2 - 2 - mirrored);
}

Outputs pad(OpContext& op) {
  const Value& x = op.input(0);
  const std::string mode = op.text("mode", "constant");
  if (mode != "constant" && mode != "edge" && mode != "wrap" && mode != "reflect")
    fail("it has the unknown mode '{}'", mode);
  const std::vector<size_t> axes = op.axes(3, x.rank()).value_or(first_axes(x.rank()));
  const Dims pads = op.list(1, "pads").value_or(Dims{});
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  Dims shape = x.shape;
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t k = 0; k < axes.size(); ++k) {
    const size_t axis = axes[k];
    before[axis] = pads[k];
    after[axis] = pads[k + axes.size()];
    shape[axis] = x.shape[axis] + before[axis] + after[axis];
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Dim cropped = -min(before[axis], 0) - min(after[axis], 0);
    op.tracer.require_at_least(x.size(axis), {-before[axis] - after[axis]},
                               fmt::format("crops axis {}, which must be at least as large as what it loses", axis));
    if (mode == "constant") continue;
    const Dim widest = max(max(before[axis], after[axis]), 0);
    op.tracer.require_at_least(x.size(axis), {cropped + (mode == "reflect" ? widest + 1 : min(widest, 1))},
                               fmt::format("pads axis {} in {} mode, so it needs enough elements to copy", axis, mode));
  }
  if (shape == x.shape && before == Dims(x.rank(), 0)) return {x};

  const auto given =
      mode == "constant" && op.has_input(2) ? std::optional(only_element(op, 2, "constant_value")) : std::nullopt;
  return {op.tracer.map(x.type, shape, [&](Dims i) {
    Dim inside = 1;
    for (size_t axis = 0; axis < i.size(); ++axis) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      i[axis] = i[axis] - before[axis];
      if (mode == "constant") {
        inside = both(inside, both(less_equal(0, i[axis]), after[axis] == 0 ? 1 : less(i[axis], x.shape[axis])));
      } else {  // a negative pad crops first
        const Dim start = -min(before[axis], 0);
        i[axis] = start + padded_source(mode, i[axis] - start, x.shape[axis] - start + min(after[axis], 0));
      }
    }
    Expr element = x.at(i, inside);
    const Expr fill = given ? *given : constant_like(element, op.real("value", 0));
    return fill == constant_like(element, 0) ? element : select(condition_expr(inside), element, fill);
  })};
}

Outputs trilu(OpContext& op) {
  const Value& x = op.input(0, 2);
  const Expr k = op.has_input(1) ? only_element(op, 1, "k") : integer_expr(0);
  return {op.tracer.map(x.type, x.shape, [&](const Dims& i) {
    const Expr diagonal = dim_expr(i.back() - i[i.size() - 2]);
    const Expr kept =
        op.integer("upper", 1) != 0 ? apply(Op::kLessEqual, {k, diagonal}) : apply(Op::kLessEqual, {diagonal, k});
    return select(kept, x.at(i), constant_like(x.at(i), 0));
  })};
}

}  // namespace

void add_slice_operators(Registry& registry) {
  registry["Slice"] = slice;
  registry["Split"] = split;
  registry["Concat"] = concat;
  registry["Pad"] = pad;
  registry["Trilu"] = trilu;
}

}  // namespace pliant
