#include "interop/export/size_writer.h"

#include <algorithm>

#include "base/fail.h"
#include "base/onnx_type.h"
#include "base/text.h"
#include "interop/plain_text.h"

namespace pliant::interop {
namespace {

/// Where, and Less on integers, came with it.
constexpr int kOpsetWithWhere = 9;
constexpr int kOpsetWithIntegerMax = 12;

bool divides_plainly(Dim a, Dim b) { return a.bounds().low >= 0 && b.bounds().low >= 0; }

}  // namespace

void SizeWriter::offer_shape(const std::string& name, const TracedValue& value) {
  for (int64_t axis = 0; axis < std::ssize(value.shape); ++axis) {
    if (!value.shape[axis].is_constant()) sources_.try_emplace(value.shape[axis], Source{name, &value, axis, true});
  }
}

void SizeWriter::offer_elements(const std::string& name, const TracedValue& value) {
  for (int64_t i = 0; i < std::ssize(*value.elements); ++i) {
    if (!(*value.elements)[i].is_constant()) sources_.try_emplace((*value.elements)[i], Source{name, &value, i, false});
  }
}

bool SizeWriter::can_write(Dim dim) {
  if (dim.is_constant() || sources_.contains(dim) || writable_.contains(dim)) return true;
  const DimKind kind = dim.kind();
  if (kind == DimKind::kSymbol || kind == DimKind::kIndex || kind == DimKind::kReal) return false;
  const bool is_division = kind == DimKind::kFloorDiv || kind == DimKind::kMod;
  const bool is_plain = is_division ? divides_plainly(dim.operands()[0], dim.operands()[1]) : kind <= DimKind::kProduct;
  // A Dim may divide by 0 on the side of a choice that is not taken. A runtime would crash there.
  if (is_division && dim.operands()[1].bounds().low < 1) return false;
  if (!is_plain && graph_.opset < kOpsetWithWhere) return false;
  if (!std::ranges::all_of(dim.operands(), [&](Dim operand) { return can_write(operand); })) return false;
  writable_.insert(dim);
  return true;
}

void SizeWriter::write(const std::string& name, const TracedValue& value) {
  std::string result = list(*value.elements);
  if (value.shape.empty()) result = op("Gather", {result, constant({0}, true)});
  if (value.type != DType::kI64) result = op("Cast", {result}, "to", onnx_type_code(value.type));
  graph_.nodes.push_back({fresh_("sizes/Identity"), "Identity", "", {result}, {name}});
}

std::string SizeWriter::op(const std::string& op, const std::vector<std::string>& inputs, const char* key,
                           int64_t attribute) {
  std::string& output = made_[fmt::format("{} {}\n{}", op, attribute, join(inputs, "\n"))];
  if (!output.empty()) return output;
  const std::string name = fresh_("sizes/" + op);
  output = fresh_(name + "_output");
  Node& node = graph_.nodes.emplace_back(Node{name, op, "", inputs, {output}});
  if (key != nullptr) node.attributes.emplace(key, attribute);
  return output;
}

std::string SizeWriter::constant(const std::vector<int64_t>& values, bool is_scalar) {
  std::string& name = made_[is_scalar ? std::to_string(values[0]) : bracketed(values)];
  if (!name.empty()) return name;
  name = fresh_("sizes/constant");
  graph_.weights.emplace(name, Tensor::of(is_scalar ? Shape{} : Shape{std::ssize(values)}, values));
  return name;
}

std::string SizeWriter::list(const Dims& sizes) {
  std::vector<std::string> parts;
  for (size_t at = 0; at < sizes.size();) {
    std::vector<int64_t> run;
    while (at < sizes.size() && sizes[at].is_constant()) run.push_back(sizes[at++].constant());
    parts.push_back(run.empty() ? size(sizes[at++]) : constant(run));
  }
  return parts.size() == 1 ? parts[0] : op("Concat", parts, "axis", 0);
}

std::string SizeWriter::size(Dim dim) {
  if (dim.is_constant()) return constant({dim.constant()});
  if (const auto found = written_.find(dim); found != written_.end()) return found->second;
  const auto source = sources_.find(dim);
  return written_[dim] = source != sources_.end() ? read(source->second) : compute(dim);
}

std::string SizeWriter::read(const Source& source) {
  if (source.is_axis) return op("Gather", {op("Shape", {source.name}), constant({source.index})});
  std::string all = source.name;
  if (source.value->shape.size() != 1) all = op("Reshape", {all, constant({-1})});
  if (source.value->type != DType::kI64) all = op("Cast", {all}, "to", onnx_type_code(DType::kI64));
  return source.value->elements->size() == 1 ? all : op("Gather", {all, constant({source.index})});
}

std::string SizeWriter::compute(Dim dim) {
  const std::span<const Dim> of = dim.operands();
  const auto reduce = [&](const auto& combine) {
    std::string result = size(of[0]);
    for (const Dim operand : of.subspan(1)) result = combine(result, size(operand));
    return result;
  };
  const auto extreme = [&](bool is_min) {
    return reduce([&](const std::string& a, const std::string& b) {
      if (graph_.opset >= kOpsetWithIntegerMax) return op(is_min ? "Min" : "Max", {a, b});
      return is_min ? where_less(a, b, a, b) : where_less(a, b, b, a);
    });
  };
  switch (dim.kind()) {
    case DimKind::kSum: return sum(dim);
    case DimKind::kProduct:
    case DimKind::kAnd: return reduce([&](const std::string& a, const std::string& b) { return op("Mul", {a, b}); });
    case DimKind::kFloorDiv: return quotient(of[0], of[1]);
    case DimKind::kMod: return op("Sub", {size(of[0]), op("Mul", {quotient(of[0], of[1]), size(of[1])})});
    case DimKind::kMin: return extreme(true);
    case DimKind::kMax:
    case DimKind::kOr: return extreme(false);
    case DimKind::kBroadcast: return where_equal(of[0], 1, of[1], of[0]);
    case DimKind::kSelect: return where_equal(of[0], 0, of[2], of[1]);
    case DimKind::kIsZero: return where_equal(of[0], 0, 1, 0);
    case DimKind::kIsNonNegative: {
      const std::string zero = size(0);
      const std::string one = size(1);
      return where_less(size(of[0]), zero, zero, one);
    }
    default: fail_internal("the size {} cannot be written as ONNX", to_string(dim));
  }
}

std::string SizeWriter::sum(Dim dim) {
  std::string total = dim.constant() != 0 ? size(dim.constant()) : "";
  for (size_t i = 0; i < dim.operands().size(); ++i) {
    const int64_t factor = dim.coefficients()[i];
    const bool subtracts = factor == -1 && !total.empty();
    std::string term = size(dim.operands()[i]);
    if (factor != 1 && !subtracts) term = op("Mul", {term, size(factor)});
    total = total.empty() ? term : op(subtracts ? "Sub" : "Add", {total, term});
  }
  return total;
}

/// ONNX's Div rounds towards zero, so a negative number first moves down to the multiple's far side.
std::string SizeWriter::quotient(Dim a, Dim b) {
  std::string top = size(a);
  if (!divides_plainly(a, b)) {
    const std::string lowered = op("Sub", {top, b.is_constant() ? size(b - 1) : op("Sub", {size(b), size(1)})});
    top = where_less(top, size(0), lowered, top);
  }
  return op("Div", {top, size(b)});
}

std::string SizeWriter::where_less(const std::string& a, const std::string& b, const std::string& then,
                                   const std::string& otherwise) {
  return op("Where", {op("Less", {a, b}), then, otherwise});
}

std::string SizeWriter::where_equal(Dim a, Dim b, Dim then, Dim otherwise) {
  return op("Where", {op("Equal", {size(a), size(b)}), size(then), size(otherwise)});
}

}  // namespace pliant::interop
