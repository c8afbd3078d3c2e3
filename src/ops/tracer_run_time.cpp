#include <algorithm>

#include "base/element.h"
#include "base/fail.h"
#include "ops/control.h"
#include "ops/tracer.h"
#include "shape/real.h"

// The tracer's part in control flow, and in what only a run can tell.
namespace pliant {
namespace {

/// A loop traces its body again when a size changes, so the work doubles with each loop that holds it.
/// SequenceMap traces its own for each of up to 16,384 tensors.
constexpr int kMostTracesOfBody = 20'000;

std::vector<std::string> names_defined_in(const Graph& body) {
  std::vector<std::string> names;
  for (const Port& input : body.inputs) names.push_back(input.name);
  for (const auto& [name, weight] : body.weights) names.push_back(name);
  for (const Node& node : body.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  return names;
}

Dims elements_of(const Tensor& weight) {
  Dims elements;
  for (int64_t i = 0; i < weight.count(); ++i) {
    elements.push_back(is_float(weight.type()) ? real_constant(read_real(weight.type(), weight.data(), i))
                                               : read_integer(weight.type(), weight.data(), i));
  }
  return elements;
}

}  // namespace

std::vector<Value> Tracer::trace_body(const Graph& body, const std::vector<Value>& inputs) {
  if (inputs.size() != body.inputs.size())
    fail("its body takes {} inputs, and is given {}", body.inputs.size(), inputs.size());
  if (++times_traced_[&body] > kMostTracesOfBody) {
    fail_unsupported("loops and branches that are nested so that a body is traced over {} times", kMostTracesOfBody);
  }
  // A body's names are its own, even where they are also used outside.
  const std::vector<std::string> names = names_defined_in(body);
  std::unordered_map<std::string, Value> hidden;
  for (const std::string& name : names) {
    hidden.insert(values_.extract(name));
    read_at_run_.erase(name);
  }
  scopes_.push_back(&body);
  const auto leave = [&] {
    scopes_.pop_back();
    for (const std::string& name : names) {
      if (auto own = values_.extract(name)) record(trace_, name, std::move(own.mapped()));
      read_at_run_.erase(name);
    }
    values_.merge(hidden);
  };

  std::vector<Value> outputs;
  try {
    for (size_t i = 0; i < inputs.size(); ++i) define(body.inputs[i].name, inputs[i]);
    for (const Node& node : body.nodes) trace_node(node);
    for (const Port& port : body.outputs) outputs.push_back(find(port.name));
  } catch (...) {
    leave();
    throw;
  }
  leave();
  is_guessing_ = is_guessing_ || std::ranges::any_of(outputs, &Value::is_guessed);
  return outputs;
}

std::optional<std::vector<Value>> Tracer::trace_possible_body(const Graph& body, const std::vector<Value>& inputs) {
  leave_to_run();
  // What the body's conditions establish does not hold after it.
  const auto before = std::tuple(in_possible_body_, required_, positive_, node_);
  const size_t earlier_conditions = trace_.run_time_conditions.size();
  in_possible_body_ = true;
  std::optional<std::vector<Value>> outputs;
  try {
    outputs = trace_body(body, inputs);
  } catch (const Stop&) {
    if (trace_.run_time_conditions.size() == earlier_conditions || trace_.run_time_conditions.back().holds != 0) throw;
  }
  std::tie(in_possible_body_, required_, positive_, node_) = before;
  return outputs;
}

bool Tracer::try_out(const std::function<bool()>& attempt) {
  const size_t sizes = trace_.run_time_sizes.size();
  const size_t conditions = trace_.run_time_conditions.size();
  const size_t undecided = trace_.undecided.size();
  auto read = read_at_run_;
  if (attempt()) return true;
  trace_.run_time_sizes.resize(sizes);
  trace_.run_time_conditions.resize(conditions);
  trace_.undecided.resize(undecided);
  read_at_run_ = std::move(read);
  return false;
}

void Tracer::leave_to_run() {
  if (options_.lower) throw Cut{};
  trace_.needs_stages = true;
}

Dim Tracer::run_time_symbol(RunTimeSize size, Interval bounds) {
  leave_to_run();
  const size_t id = trace_.symbols.size() + trace_.run_time_sizes.size();
  trace_.run_time_sizes.push_back(std::move(size));
  return trace_.plan.dims->symbol(static_cast<int>(id), bounds);
}

Dim Tracer::run_time_size(Dim most) {
  return run_time_symbol({node_, most}, {0, std::clamp<int64_t>(most.bounds().high, 1, kLargestAxis)});
}

Value Tracer::unknown(DType type, const Dims& shape) {
  leave_to_run();
  return temporary(type, shape);
}

const Dims& Tracer::read_at_run(const Value& value) {
  if (value.name.empty()) fail_unsupported("a size that it works out from the inputs' contents");
  if (const auto found = read_at_run_.find(value.name); found != read_at_run_.end()) return found->second;
  const Dim count = product(value.shape);
  if (count.is_constant()) expect_few_elements(value.name, count.constant());
  if (const Tensor* weight = value.producer == nullptr ? find_weight(value.name) : nullptr)
    return read_at_run_[value.name] = elements_of(*weight);  // too long a list to be tracked
  if (options_.lower) throw Cut{value.name};
  if (!count.is_constant()) throw Undecided{};

  Dims elements;
  for (const std::optional<Dim>& known : known_parts(*this, value)) {
    const std::string part = count == 1 ? "the value" : fmt::format("element {}", elements.size());
    const RunTimeSize size{.node = node_, .meaning = fmt::format("{} of '{}'", part, value.name)};
    elements.push_back(known ? *known
                             : run_time_symbol(size, value.type == DType::kBool ? Interval{0, 1} : Interval{}));
  }
  leave_to_run();
  return read_at_run_[value.name] = std::move(elements);
}

}  // namespace pliant
