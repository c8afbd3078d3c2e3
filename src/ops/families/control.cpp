#include "ops/control.h"

#include <algorithm>

#include "ops/compose.h"
#include "ops/registry.h"

// Control flow. An If that sizes decide is traced in place. The rest is steered by the host (see stages/runner.h), so
// it has shape rules only.
namespace pliant {
namespace {

void expect_tensors(const Outputs& values) {
  if (std::ranges::any_of(values, [](const Value& value) { return value.kind != ValueKind::kTensor; }))
    throw Undecided{};
}

/// A tensor that stands for either of two: it has the sizes that they agree on.
Value either_value(Tracer& tracer, const Value& a, const Value& b) {
  if (a.type != b.type) fail("its branches give {} and {} for one output", name_of(a.type), name_of(b.type));
  if (a.rank() != b.rank()) throw Undecided{};
  Dims shape = a.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != b.shape[axis]) shape[axis] = tracer.run_time_size(max(shape[axis], b.shape[axis]));
  }
  return tracer.unknown(a.type, shape);
}

Outputs either_branch(OpContext& op) {
  const std::optional<Outputs> a = op.tracer.trace_possible_body(body_of(op.node, "then_branch"));
  const std::optional<Outputs> b = op.tracer.trace_possible_body(body_of(op.node, "else_branch"));
  if (!a || !b) return a ? *a : b ? *b : op.tracer.trace_body(body_of(op.node, "else_branch"));
  if (a->size() != b->size()) fail("its branches have {} and {} outputs", a->size(), b->size());
  expect_tensors(*a);
  expect_tensors(*b);
  Outputs outputs;
  for (size_t i = 0; i < a->size(); ++i) outputs.push_back(either_value(op.tracer, (*a)[i], (*b)[i]));
  return outputs;
}

/// Where the condition follows from sizes, a trace takes one branch and is guarded by it.
Outputs branch(OpContext& op) {
  if (!op.input(0).elements || op.tracer.needs_a_run(op.sizes(0))) return either_branch(op);
  const Dims& condition = op.sizes(0);
  if (condition.size() != 1) fail("its condition has {} elements, not 1", condition.size());
  return op.tracer.trace_body(body_of(op.node, op.tracer.decide(condition[0], false) ? "then_branch" : "else_branch"));
}

/// Traces a body until the shapes that it carries stand still: a size that a trip changes is left to the run. `trip`
/// gets the carried values, and gives their next ones first. Returns the same, as they are after any number of trips.
Outputs settle(Tracer& tracer, const Outputs& initial,
               const std::function<std::optional<Outputs>(const Outputs&)>& trip) {
  std::vector<Dims> shapes;
  for (const Value& value : initial) shapes.push_back(value.shape);
  for (;;) {
    Outputs carried;
    for (size_t i = 0; i < initial.size(); ++i) carried.push_back(tracer.unknown(initial[i].type, shapes[i]));
    expect_tensors(initial);
    Outputs results;
    std::vector<Dim*> changing;
    const bool stands_still = tracer.try_out([&] {
      const std::optional<Outputs> next = trip(carried);
      if (!next) throw Undecided{};
      expect_tensors(results = *next);
      for (size_t i = 0; i < initial.size(); ++i) {
        expect_same_type(initial[i], results[i]);
        if (results[i].rank() != initial[i].rank()) throw Undecided{};
        for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
          Dim& size = shapes[i][axis];
          if (size == initial[i].shape[axis] && size != results[i].shape[axis]) changing.push_back(&size);
        }
      }
      return changing.empty();
    });
    if (stands_still) {
      std::ranges::copy(carried, results.begin());
      return results;
    }
    for (Dim* size : changing) *size = tracer.run_time_size(kLargestAxis);
  }
}

Value stacked(Tracer& tracer, const Value& item, Dim count, int64_t axis = 0) {
  Dims shape = item.shape;
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(normalise_axis(axis, item.rank() + 1)), count);
  return tracer.unknown(item.type, shape);
}

Outputs loop(OpContext& op) {
  Tracer& tracer = op.tracer;
  const size_t count = carried_count(op.node);
  const Graph& body = body_of(op.node);
  if (op.has_input(0) && op.input(0).type != DType::kI64) fail("its count of trips must be int64");
  if (op.has_input(1) && op.input(1).type != DType::kBool) fail("its condition must be bool");
  const auto shape_of = [&](size_t i) {
    return Dims(body.inputs[i].shape && !body.inputs[i].shape->empty() ? 1 : 0, 1);
  };
  const Outputs leading{tracer.unknown(DType::kI64, shape_of(0)), tracer.known(DType::kBool, shape_of(1), {1})};
  Outputs initial;
  for (size_t i = 0; i < count; ++i) initial.push_back(op.input(2 + i));

  bool never_breaks = false;
  Outputs outputs = settle(tracer, initial, [&](Outputs carried) {
    carried.insert(carried.begin(), leading.begin(), leading.end());
    std::optional<Outputs> results = tracer.trace_possible_body(body, carried);
    if (!results) return results;
    never_breaks = results->front().elements == Dims{1} && (!op.has_input(1) || op.input(1).elements == Dims{1});
    results->erase(results->begin());
    return results;
  });
  if (outputs.size() == count) return outputs;

  const bool has_limit = op.has_input(0) && op.input(0).elements && op.sizes(0).size() == 1;
  const Dim limit = has_limit ? max(op.sizes(0)[0], 0) : kLargestAxis;
  const Dim trips = has_limit && never_breaks ? limit : tracer.run_time_size(min(limit, kLargestAxis));
  for (size_t i = count; i < outputs.size(); ++i) outputs[i] = stacked(tracer, outputs[i], trips);
  return outputs;
}

/// The size that `values` must all have along their `axes`.
Dim common_length(Tracer& tracer, const Outputs& values, const std::vector<int64_t>& axes) {
  const Operand first = values.at(0).size(normalise_axis(axes.at(0), values[0].rank()));
  for (size_t i = 1; i < values.size(); ++i) {
    tracer.require_equal(first, values[i].size(normalise_axis(axes.at(i), values[i].rank())),
                         "walks along axes that must be equally long");
  }
  return first.size;
}

/// Takes the `axes` away from `values`, and returns their length.
Dim take_slices(Tracer& tracer, Outputs& values, const std::vector<int64_t>& axes) {
  const Dim length = common_length(tracer, values, axes);
  for (size_t i = 0; i < values.size(); ++i) {
    Dims shape = values[i].shape;
    shape.erase(shape.begin() + static_cast<ptrdiff_t>(normalise_axis(axes[i], shape.size())));
    values[i] = tracer.unknown(values[i].type, shape);
  }
  return length;
}

Outputs scan(OpContext& op) {
  Tracer& tracer = op.tracer;
  const ScanLayout layout = scan_layout(op.node, op.opset);
  const bool is_batched = op.opset < 9;
  Outputs states;
  for (size_t i = is_batched ? 1 : 0; i < op.node.inputs.size(); ++i) states.push_back(op.input(i));
  const Dim batch = is_batched ? take_slices(tracer, states, std::vector<int64_t>(states.size())) : 1;
  Outputs slices(states.begin() + static_cast<ptrdiff_t>(layout.states), states.end());
  states.resize(layout.states);
  std::vector<int64_t> axes;
  for (const ScanAxis& walked : layout.inputs) axes.push_back(walked.axis);
  const Dim length = take_slices(tracer, slices, axes);

  Outputs outputs = settle(tracer, states, [&](Outputs carried) {
    carried.insert(carried.end(), slices.begin(), slices.end());
    return tracer.trace_possible_body(body_of(op.node), carried);
  });
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i >= layout.states) outputs[i] = stacked(tracer, outputs[i], length, layout.outputs[i - layout.states].axis);
    if (is_batched) outputs[i] = stacked(tracer, outputs[i], batch);
  }
  return outputs;
}

// To run, a Scan becomes a Loop with these three: see stages/spell_out.h.

Outputs scan_length(OpContext& op) {
  return {op.tracer.known(DType::kI64, {}, {common_length(op.tracer, op.inputs(), op.integers("axes"))})};
}

Dim scan_position(const OpContext& op, Dim trip, Dim length) {
  return op.integer("reverse", 0) != 0 ? length - 1 - trip : trip;
}

Outputs scan_input(OpContext& op) {
  const Value& x = op.input(0);
  const size_t axis = op.axis(0, x.rank());
  const Dim trip = op.sizes(1).at(0);
  op.tracer.require(both(less_equal(0, trip), less(trip, x.shape[axis])), Rule::kOther, "walks past its input", {});
  return {op.tracer.map(x.type, joined(slice_of(x.shape, 0, axis), slice_of(x.shape, axis + 1, x.rank())), [&](Dims i) {
    i.insert(i.begin() + static_cast<ptrdiff_t>(axis), scan_position(op, trip, x.shape[axis]));
    return x.at(i);
  })};
}

Outputs scan_output(OpContext& op) {
  const Value& x = op.input(0, 1);
  const auto axis = static_cast<ptrdiff_t>(op.axis(0, x.rank()));
  if (axis == 0 && op.integer("reverse", 0) == 0) return {x};
  Dims shape = x.shape;
  std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + axis + 1);
  return {op.tracer.map(x.type, shape, [&](Dims i) {
    std::rotate(i.begin(), i.begin() + axis, i.begin() + axis + 1);
    i[0] = scan_position(op, i[0], x.shape[0]);
    return x.at(i);
  })};
}

/// The start of an axis, as long as its second input says: what cuts a padded result to its count.
Outputs take_first(OpContext& op) {
  const Value& x = op.input(0);
  const size_t axis = op.axis(0, x.rank());
  Dims shape = x.shape;
  shape[axis] = op.sizes(1).at(0);
  op.tracer.require(both(less_equal(0, shape[axis]), less_equal(shape[axis], x.shape[axis])), Rule::kOther,
                    "counts more than there is", {});
  return {op.tracer.map(x.type, shape, [&](const Dims& i) { return x.at(i); })};
}

}  // namespace

void add_control_operators(Registry& registry) {
  registry["If"] = branch;
  registry["Loop"] = loop;
  registry["Scan"] = scan;
  registry["pliant::ScanLength"] = scan_length;
  registry["pliant::ScanInput"] = scan_input;
  registry["pliant::ScanOutput"] = scan_output;
  registry["pliant::TakeFirst"] = take_first;
}

}  // namespace pliant
