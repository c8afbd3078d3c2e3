#include "ops/control.h"

#include "ops/tracer.h"

namespace pliant {
namespace {

constexpr int64_t kMostReadElements = 1024;

template <typename T>
const T* find_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return nullptr;
  if (!std::holds_alternative<T>(found->second)) fail("its attribute '{}' has the wrong type", name);
  return &std::get<T>(found->second);
}

std::vector<ScanAxis> scan_axes(const Node& scan, size_t count, std::string_view axes, std::string_view directions) {
  const auto list = [&](std::string_view name) {
    const auto* given = find_attribute<std::vector<int64_t>>(scan, name);
    if (given != nullptr && given->size() != count) fail("it has {} {}, not {}", given->size(), name, count);
    return given != nullptr ? *given : std::vector<int64_t>(count);
  };
  const std::vector<int64_t> numbers = list(axes);
  const std::vector<int64_t> reversed = list(directions);
  std::vector<ScanAxis> result;
  for (size_t i = 0; i < count; ++i) result.push_back({numbers[i], reversed[i] != 0});
  return result;
}

}  // namespace

std::string_view name_of(ValueKind kind) {
  return kind == ValueKind::kSequence ? "a sequence" : kind == ValueKind::kAbsent ? "an empty optional" : "a tensor";
}

bool takes_any_kind(const Node& node) {
  return node.op.starts_with("Sequence") || node.op.starts_with("Optional") || node.op == "ConcatFromSequence" ||
         node.op == "Identity" || node.op == "Loop";
}

void expect_tensor_output(const std::string& name, ValueKind kind) {
  if (kind == ValueKind::kTensor) return;
  fail_unsupported("the output '{}', which is {}: a sequence or an optional can only be used inside a model", name,
                   name_of(kind));
}

void record(Trace& trace, const std::string& name, Value value) {
  if (value.kind == ValueKind::kTensor) {
    trace.values.insert_or_assign(name, static_cast<TracedValue&&>(value));
  } else {
    trace.values.erase(name);
  }
}

void expect_few_elements(const std::string& name, int64_t count) {
  if (count <= kMostReadElements) return;
  fail_unsupported("sizes taken from '{}', which has {} elements: the limit is {}", name, count, kMostReadElements);
}

std::vector<std::optional<Dim>> known_parts(Tracer& tracer, const Value& list) {
  if (list.elements) return {list.elements->begin(), list.elements->end()};
  const Dim count = product(list.shape);
  if (!count.is_constant() || count.constant() > kMostReadElements) return {};
  std::vector<std::optional<Dim>> parts;
  if (list.rank() == 1 && list.producer != nullptr && list.producer->op == "Concat") {
    for (const std::string& name : list.producer->inputs) {
      const Value part = tracer.find(name);
      if (part.elements) {
        parts.insert(parts.end(), part.elements->begin(), part.elements->end());
      } else if (part.rank() == 1 && part.shape[0].is_constant()) {
        parts.resize(parts.size() + static_cast<size_t>(part.shape[0].constant()));
      }
    }
  }
  const auto length = static_cast<size_t>(count.constant());
  return parts.size() == length ? parts : std::vector<std::optional<Dim>>(length);
}

const Graph& body_of(const Node& node, std::string_view attribute) {
  const auto* body = find_attribute<std::shared_ptr<const Graph>>(node, attribute);
  if (body == nullptr) fail("it lacks its attribute '{}'", attribute);
  return **body;
}

size_t carried_count(const Node& loop) {
  const Graph& body = body_of(loop);
  const size_t carried = std::max<size_t>(loop.inputs.size(), 2) - 2;
  if (body.inputs.size() != carried + 2)
    fail("it carries {} values, so its body must have {} inputs, not {}", carried, carried + 2, body.inputs.size());
  const size_t least = std::max(carried, loop.outputs.size()) + 1;
  if (body.outputs.size() < least) fail("its body must have {} outputs, not {}", least, body.outputs.size());
  for (size_t i = 2; i < loop.inputs.size(); ++i) {
    if (loop.inputs[i].empty()) fail("it lacks its input {}", i);
  }
  return carried;
}

ScanLayout scan_layout(const Node& scan, int opset) {
  const bool is_batched = opset < 9;
  if (is_batched && !scan.inputs.empty() && !scan.inputs[0].empty()) fail_unsupported("opset 8's sequence_lens");
  const Graph& body = body_of(scan);
  const int64_t* walked = find_attribute<int64_t>(scan, "num_scan_inputs");
  const int64_t inputs = std::ssize(scan.inputs) - (is_batched ? 1 : 0);
  if (walked == nullptr || *walked < 1 || *walked > inputs) fail("its num_scan_inputs must be 1 to {}", inputs);
  if (std::ssize(body.inputs) != inputs) fail("its body must have {} inputs, not {}", inputs, body.inputs.size());
  const auto states = static_cast<size_t>(inputs - *walked);
  const size_t least = std::max(states, scan.outputs.size());
  if (body.outputs.size() < least) fail("its body must have {} outputs, not {}", least, body.outputs.size());
  return {states,
          scan_axes(scan, static_cast<size_t>(*walked), "scan_input_axes",
                    is_batched ? "directions" : "scan_input_directions"),
          scan_axes(scan, body.outputs.size() - states, "scan_output_axes", "scan_output_directions")};
}

size_t place_in_sequence(int64_t position, size_t length, bool to_insert) {
  const auto count = static_cast<int64_t>(length);
  if (position < -count || position >= count + (to_insert ? 1 : 0))
    fail("a sequence of {} tensors has no position {}", length, position);
  return static_cast<size_t>(position < 0 ? position + count : position);
}

}  // namespace pliant
