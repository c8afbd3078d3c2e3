#include <algorithm>

#include "base/element.h"
#include "base/fail.h"
#include "ops/tracer.h"
#include "shape/index_map.h"
#include "shape/real.h"

namespace pliant {
namespace {

/// The number of elements, if they are few enough to track.
std::optional<int64_t> tracked_count(const Dims& shape) {
  if (!std::all_of(shape.begin(), shape.end(), [](Dim size) { return size.is_constant(); })) return std::nullopt;
  const int64_t count = product(shape).constant();
  return count >= 0 && count <= kMostTrackedElements ? std::optional(count) : std::nullopt;
}

Tensor to_tensor(DType type, const Dims& shape, const Dims& elements) {
  Shape sizes;
  for (const Dim size : shape) sizes.push_back(size.constant());
  Tensor tensor(type, sizes);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const int64_t element = elements[static_cast<size_t>(i)].constant();
    if (is_float(type)) {
      write_real(type, tensor.data(), i, real_value(element));
    } else {
      write_integer(type, tensor.data(), i, element);
    }
  }
  return tensor;
}

}  // namespace

Value Tracer::temporary(DType type, const Dims& shape) {
  // GCC 12 destroys an aggregate in bare inner braces twice if a later initialiser throws. Naming its type avoids that.
  return {TracedValue{type, shape}, options_.lower ? trace_.plan.add_temporary(type, shape) : -1};
}

void Tracer::emit(Primitive primitive, const Dims& shape, const std::function<Store(const Dims&)>& store) {
  if (!options_.lower) return;
  Step step{std::move(primitive), shape, {store(trace_.plan.dims->indices(shape))}, {}};
  if (node_ != nullptr) step.nodes.push_back(node_->name);
  trace_.plan.steps.push_back(std::move(step));
}

Value Tracer::constant(const Tensor& tensor, const std::string& name) {
  Value value{{tensor.type(), Dims(tensor.shape().begin(), tensor.shape().end())}};
  if (options_.lower) value.buffer = trace_.plan.add_constant(tensor, name);
  if (tensor.count() > kMostTrackedElements) return value;
  value.elements.emplace();
  for (int64_t i = 0; i < tensor.count(); ++i) {
    value.elements->push_back(is_float(tensor.type()) ? real_constant(read_real(tensor.type(), tensor.data(), i))
                                                      : read_integer(tensor.type(), tensor.data(), i));
  }
  return value;
}

Value Tracer::known(DType type, const Dims& shape, Dims elements) {
  if (std::all_of(elements.begin(), elements.end(), [](Dim element) { return element.is_constant(); })) {
    return constant(to_tensor(type, shape, elements));
  }
  Value value = temporary(type, shape);
  emit(Map{}, shape, [&](const Dims& i) {
    Expr chosen = element_expr(elements.back(), type);
    for (size_t k = elements.size() - 1; k-- > 0;) {
      chosen = select(condition_expr(equal(ravel(i, shape), static_cast<int64_t>(k))), element_expr(elements[k], type),
                      chosen);
    }
    return Store{value.at(i), chosen};
  });
  value.elements = std::move(elements);
  return value;
}

Value Tracer::map(DType type, const Dims& shape, const ElementFunction& element) {
  if (const std::optional<int64_t> count = tracked_count(shape)) {
    Dims elements;
    for (int64_t i = 0; i < *count; ++i) {
      const std::optional<Dim> next = to_element(element(unravel(i, shape)));
      if (!next) break;
      elements.push_back(*next);
    }
    if (static_cast<int64_t>(elements.size()) == *count) return known(type, shape, std::move(elements));
  }
  Value value = temporary(type, shape);
  emit(Map{}, shape, [&](const Dims& i) { return Store{value.at(i), element(i)}; });
  return value;
}

Value Tracer::map_rows(DType type, const Dims& shape, size_t axis, bool keep_row, const ElementFunction& element) {
  const auto at = static_cast<ptrdiff_t>(axis);
  Dims walked = shape;
  std::rotate(walked.begin() + at, walked.begin() + at + 1, walked.end());
  Dims result = shape;
  if (!keep_row) result[axis] = 1;
  Value value = temporary(type, result);
  emit(Map{}, walked, [&](Dims i) {
    std::rotate(i.begin() + at, i.end() - 1, i.end());
    const Expr computed = element(i);
    if (!keep_row) i[axis] = 0;
    return Store{value.at(i), computed};
  });
  return value;
}

Value Tracer::primitive(DType type, const Dims& shape, const std::vector<Value>& operands,
                        const std::function<Primitive(const std::vector<View>&)>& make,
                        const std::function<Expr(const Expr&, const Dims&)>& epilogue) {
  const DType real = operands.front().type;
  if (!is_float(real) || real == DType::kF64) fail_unsupported("it on {} tensors", name_of(real));
  Value value = temporary(type, shape);
  if (!options_.lower) return value;
  // Each operand gets a copy of its own, which the passes either fuse or turn into a view.
  std::vector<View> views;
  for (const Value& operand : operands) {
    if (operand.type != real) fail("its operands have unlike types, {} and {}", name_of(real), name_of(operand.type));
    const Value copy = temporary(real, operand.shape);
    emit(Map{}, operand.shape, [&](const Dims& i) { return Store{copy.at(i), operand.at(i)}; });
    views.push_back(trace_.plan.dense_view(copy.buffer));
  }
  const Expr result = result_expr(compute_type(real));
  emit(make(views), shape, [&](const Dims& i) { return Store{value.at(i), epilogue ? epilogue(result, i) : result}; });
  return value;
}

std::vector<Value> Tracer::routine(std::shared_ptr<const Algorithm> algorithm, const std::vector<Value>& operands,
                                   const std::vector<std::pair<DType, Dims>>& results) {
  Routine work{std::move(algorithm)};
  for (const Value& operand : operands) work.operands.push_back(operand.buffer);
  std::vector<Value> values;
  for (const auto& [type, shape] : results) work.results.push_back(values.emplace_back(temporary(type, shape)).buffer);
  if (options_.lower) trace_.plan.steps.push_back({std::move(work), {}, {}, {node_->name}});
  return values;
}

Value Tracer::scatter(const Value& base, const Value& updates,
                      const std::function<Expr(const Value&, const Dims&)>& place) {
  Value value = temporary(base.type, base.shape);
  emit(Map{}, base.shape, [&](const Dims& i) { return Store{value.at(i), base.at(i)}; });
  emit(Map{}, updates.shape, [&](const Dims& i) { return Store{place(value, i), updates.at(i)}; });
  return value;
}

}  // namespace pliant
