#include <algorithm>

#include "ops/compose.h"
#include "ops/control.h"
#include "ops/invoke.h"
#include "ops/registry.h"
#include "shape/terms.h"

// Sequences and optional values. A trace knows a sequence's length, so these dissolve into the tensors that they hold.
namespace pliant {
namespace {

constexpr int64_t kMostParts = 16384;

Value sequence_of(Outputs items) {
  for (const Value& item : items) {
    if (item.kind == ValueKind::kUndecided) throw Undecided{};
    if (item.kind != ValueKind::kTensor) fail("a sequence cannot hold {}", name_of(item.kind));
    expect_same_type(items.front(), item);
  }
  return {{}, -1, "", ValueKind::kSequence, std::make_shared<const Outputs>(std::move(items))};
}

const Outputs& items_of(const Value& value) {
  if (value.kind != ValueKind::kSequence) fail("'{}' is {}, not a sequence", value.name, name_of(value.kind));
  return *value.items;
}

/// The place that input `i` names in the sequence that is input 0. By default, the last.
ptrdiff_t place(OpContext& op, size_t i, bool to_insert) {
  const size_t length = items_of(op.input(0)).size();
  if (op.has_input(i) && op.sizes(i).size() != 1) fail("it needs one position, not {}", op.sizes(i).size());
  const int64_t last = to_insert ? static_cast<int64_t>(length) : -1;
  const int64_t position = op.has_input(i) ? op.tracer.decide(op.sizes(i)[0]) : last;
  return static_cast<ptrdiff_t>(place_in_sequence(position, length, to_insert));
}

Outputs insert(OpContext& op) {
  Outputs items = items_of(op.input(0));
  items.insert(items.begin() + place(op, 2, true), op.input(1));
  return {sequence_of(std::move(items))};
}

Outputs erase(OpContext& op) {
  Outputs items = items_of(op.input(0));
  items.erase(items.begin() + place(op, 1, false));
  return {sequence_of(std::move(items))};
}

Dims part_sizes(OpContext& op, const Operand& whole) {
  if (op.has_input(1) && op.input(1).rank() > 0) {
    for (const Dim size : op.sizes(1))
      op.tracer.require_at_least(op.input(1).operand(size), {0}, "splits into sizes that cannot be negative");
    op.tracer.require_equal(whole, op.input(1).operand(sum_of(op.sizes(1))),
                            "needs the axis that it splits and the sum of its parts to be equal");
    return op.sizes(1);
  }
  const Operand each = op.has_input(1) ? op.input(1).operand(op.sizes(1).at(0)) : Operand{1};
  op.tracer.require_at_least(each, {1}, "splits into parts that cannot be empty");
  const Dim parts = ceil_div(whole.size, each.size);
  op.tracer.require_at_least({kMostParts}, {parts}, fmt::format("can make at most {} parts in pliant", kMostParts));
  const int64_t count = op.tracer.decide(parts);
  Dims sizes(static_cast<size_t>(count), each.size);
  if (count > 0 && each.size != 1) sizes.back() = whole.size - each.size * (count - 1);
  return sizes;
}

Outputs split_to_sequence(OpContext& op) {
  const Value& x = op.input(0);
  const size_t axis = op.axis(0, x.rank());
  const bool drops_axis = !op.has_input(1) && op.integer("keepdims", 1) == 0;
  Outputs parts;
  Dim start = 0;
  for (const Dim size : part_sizes(op, x.size(axis))) {
    const Dims kept = drops_axis ? Dims{} : Dims{size};
    const Dims shape = joined(joined(slice_of(x.shape, 0, axis), kept), slice_of(x.shape, axis + 1, x.rank()));
    parts.push_back(op.tracer.map(x.type, shape, [&](Dims i) {
      if (drops_axis) i.insert(i.begin() + static_cast<ptrdiff_t>(axis), 0);
      i[axis] = i[axis] + start;
      return x.at(i);
    }));
    start = start + size;
  }
  return {sequence_of(std::move(parts))};
}

Outputs concat_from_sequence(OpContext& op) {
  std::vector<std::optional<Value>> parts;
  for (const Value& item : items_of(op.input(0))) {
    Dims shape = item.shape;
    if (op.integer("new_axis", 0) != 0)
      shape.insert(shape.begin() + static_cast<ptrdiff_t>(op.axis(0, shape.size() + 1)), 1);
    parts.emplace_back(reshape(op.tracer, item, shape));
  }
  if (parts.empty()) fail("its sequence is empty");
  return {invoke(op, "Concat", std::move(parts), {{"axis", op.attribute<int64_t>("axis")}})};
}

Outputs sequence_map(OpContext& op) {
  const Graph& body = body_of(op.node);
  const size_t length = items_of(op.input(0)).size();
  std::vector<Outputs> results(body.outputs.size());
  for (size_t position = 0; position < length; ++position) {
    Outputs inputs = op.inputs();
    for (Value& input : inputs) {
      if (input.kind != ValueKind::kSequence) continue;
      if (input.items->size() != length) fail("its sequences have {} and {} tensors", length, input.items->size());
      input = Value((*input.items)[position]);
    }
    const Outputs outputs = op.tracer.trace_body(body, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(outputs[i]);
  }
  Outputs sequences;
  for (Outputs& items : results) sequences.push_back(sequence_of(std::move(items)));
  return sequences;
}

bool is_present(const OpContext& op) { return op.has_input(0) && op.input(0).kind != ValueKind::kAbsent; }

}  // namespace

void add_sequence_operators(Registry& registry) {
  registry["SequenceEmpty"] = [](OpContext&) { return Outputs{sequence_of({})}; };
  registry["SequenceConstruct"] = [](OpContext& op) { return Outputs{sequence_of(op.inputs())}; };
  registry["SequenceAt"] = [](OpContext& op) {
    if (!op.has_input(1)) fail("it lacks its position");
    return Outputs{items_of(op.input(0))[static_cast<size_t>(place(op, 1, false))]};
  };
  registry["SequenceInsert"] = insert;
  registry["SequenceErase"] = erase;
  registry["SequenceLength"] = [](OpContext& op) {
    return Outputs{op.tracer.known(DType::kI64, {}, {std::ssize(items_of(op.input(0)))})};
  };
  registry["SplitToSequence"] = split_to_sequence;
  registry["ConcatFromSequence"] = concat_from_sequence;
  registry["SequenceMap"] = sequence_map;
  registry["Optional"] = [](OpContext& op) {
    return Outputs{op.has_input(0) ? op.input(0) : Value{{}, -1, "", ValueKind::kAbsent}};
  };
  registry["OptionalHasElement"] = [](OpContext& op) {
    return Outputs{op.tracer.known(DType::kBool, {}, {is_present(op) ? 1 : 0})};
  };
  registry["OptionalGetElement"] = [](OpContext& op) {
    op.tracer.require(is_present(op) ? 1 : 0, Rule::kOther, "takes the value of an optional that is empty", {});
    return Outputs{op.input(0)};
  };
}

}  // namespace pliant
