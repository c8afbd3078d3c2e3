#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/value.h"

// The rules of control flow and of sequences, which the tracer shares with the host that steers a run.
namespace pliant {

class Tracer;

/// The domain of the operators that pliant rewrites others into.
constexpr std::string_view kOwnDomain = "pliant";

/// "a sequence".
std::string_view name_of(ValueKind kind);
/// Whether the operator's inputs may be sequences or optional values.
bool takes_any_kind(const Node& node);
void expect_tensor_output(const std::string& name, ValueKind kind);
/// Enters a value in the trace's `values`, if it is a tensor.
void record(Trace& trace, const std::string& name, Value value);
/// Throws if a tensor is too large for its elements to become symbols.
void expect_few_elements(const std::string& name, int64_t count);

/// The elements of a list that are known though others are data, as in a shape joined from constants and a count.
/// Empty if its length is not constant.
std::vector<std::optional<Dim>> known_parts(Tracer& tracer, const Value& list);

/// Throws if the node has no such subgraph.
const Graph& body_of(const Node& node, std::string_view attribute = "body");
/// How many values a Loop carries from trip to trip. Throws if its body does not fit it.
size_t carried_count(const Node& loop);

/// An axis that a Scan walks or fills.
struct ScanAxis {
  int64_t axis = 0;
  bool is_reversed = false;
};

/// A Scan's inputs and outputs are its states, and then one for each of these axes. In opset 8 all have a batch axis in
/// front, which these do not count, and the first input is the sequences' lengths.
struct ScanLayout {
  size_t states = 0;
  std::vector<ScanAxis> inputs;
  std::vector<ScanAxis> outputs;
};
/// Throws if the body or the attributes do not fit the node.
ScanLayout scan_layout(const Node& scan, int opset);

/// Where `position` lies in a sequence, counting from the end if it is negative. One may insert after the last tensor.
size_t place_in_sequence(int64_t position, size_t length, bool to_insert);

}  // namespace pliant
