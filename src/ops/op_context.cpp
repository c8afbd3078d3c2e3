#include "ops/op_context.h"

#include <algorithm>

#include "base/onnx_type.h"

namespace pliant {

const Value& OpContext::input(size_t i) const {
  if (!has_input(i)) fail("it lacks its input {}", i);
  return *inputs_[i];
}

const Value& OpContext::input(size_t i, size_t least_rank) const {
  const Value& value = input(i);
  if (value.rank() < least_rank)
    fail("'{}' has {} axes, where at least {} are needed", value.name, value.rank(), least_rank);
  return value;
}

std::vector<Value> OpContext::inputs() const {
  std::vector<Value> all{input(0)};
  for (size_t i = 1; i < inputs_.size(); ++i) all.push_back(input(i));
  return all;
}

const Dims& OpContext::elements(size_t i) const {
  const Value& value = input(i);
  return value.elements ? *value.elements : tracer.read_at_run(value);
}

const Dims& OpContext::sizes(size_t i) const {
  if (is_float(input(i).type)) fail("'{}' must hold integers, not {}", input(i).name, name_of(input(i).type));
  return elements(i);
}

std::optional<Dims> OpContext::list(size_t i, std::string_view name) const {
  if (has_input(i)) return sizes(i);
  if (!has(name)) return std::nullopt;
  const std::vector<int64_t> values = integers(name);
  return Dims(values.begin(), values.end());
}

std::optional<std::vector<size_t>> OpContext::axes(size_t i, size_t rank) const {
  const std::optional<Dims> given = list(i, "axes");
  if (!given) return std::nullopt;
  std::vector<size_t> result;
  for (const Dim number : *given) {
    const size_t next = normalise_axis(tracer.decide(number), rank);
    if (std::count(result.begin(), result.end(), next) > 0) fail("it names axis {} twice", next);
    result.push_back(next);
  }
  return result;
}

int64_t OpContext::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? attribute<int64_t>(name) : fallback;
}

float OpContext::real(std::string_view name, float fallback) const {
  return has(name) ? attribute<float>(name) : fallback;
}

std::string OpContext::text(std::string_view name, const std::string& fallback) const {
  return has(name) ? attribute<std::string>(name) : fallback;
}

std::vector<int64_t> OpContext::integers(std::string_view name, std::vector<int64_t> fallback) const {
  if (has(name)) return attribute<std::vector<int64_t>>(name);
  return fallback;
}

size_t OpContext::axis(int64_t fallback, size_t rank) const { return normalise_axis(integer("axis", fallback), rank); }

size_t normalise_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

DType onnx_type(int64_t code) {
  const std::optional<DType> type = find_onnx_type(code);
  if (!type) fail_unsupported("{} tensors", onnx_type_name(code));
  return *type;
}

void expect_same_type(const Value& a, const Value& b) {
  if (a.type != b.type)
    fail("'{}' is {} and '{}' is {}, but they must be alike", a.name, name_of(a.type), b.name, name_of(b.type));
}

void expect_real(const Value& value) {
  if (!is_float(value.type)) fail("'{}' must hold real numbers, not {}", value.name, name_of(value.type));
}

}  // namespace pliant
