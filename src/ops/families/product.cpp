#include "ops/families/product.h"

#include <algorithm>
#include <map>

#include "ops/registry.h"

namespace pliant {
namespace {

constexpr const char* kInnerSizes = "multiplies matrices whose inner sizes must be equal";

/// `x` with the size of `axis` spelled as `size`, which a condition has made equal to it.
Value with_size(Tracer& tracer, const Value& x, size_t axis, Dim size) {
  if (x.shape[axis] == size) return x;
  Dims shape = x.shape;
  shape[axis] = size;
  return tracer.map(x.type, shape, [&](const Dims& i) { return x.at(i); });
}

Value batch_of(const Value& matrices) {
  Value batch = matrices;
  batch.shape.resize(std::max<size_t>(matrices.rank(), 2) - 2);
  return batch;
}

Outputs gemm(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  expect_same_type(a, b);
  if (a.rank() != 2 || b.rank() != 2) fail("its operands have {} and {} axes, not 2", a.rank(), b.rank());
  const bool flip_a = op.integer("transA", 0) != 0;
  const bool flip_b = op.integer("transB", 0) != 0;
  const Dim inner = tracer.require_equal(a.size(flip_a ? 0 : 1), b.size(flip_b ? 1 : 0), kInnerSizes);
  const Value result = matmul(tracer, with_size(tracer, flip_a ? swap_last_axes(tracer, a) : a, 1, inner),
                              with_size(tracer, flip_b ? swap_last_axes(tracer, b) : b, 0, inner));
  const bool adds = op.has_input(2) && op.real("beta", 1) != 0;
  for (size_t k = 0; op.has_input(2) && k < std::min<size_t>(op.input(2).rank(), 2); ++k) {
    const Operand own = op.input(2).size(op.input(2).rank() - 1 - k);
    const Operand wanted = k == 0 ? b.size(flip_b ? 0 : 1) : a.size(flip_a ? 1 : 0);
    tracer.require(either(equal(own.size, wanted.size), equal(own.size, 1)), Rule::kBroadcast,
                   "adds a bias whose sizes must equal the product's, or be 1", {wanted, own});
  }
  return {tracer.map(a.type, result.shape, [&](const Dims& i) {
    const Expr scaled = result.at(i) * op.real("alpha", 1);
    return adds ? scaled + op.input(2).broadcast_at(i, result.shape) * op.real("beta", 1) : scaled;
  })};
}

/// Einsum, as a chain of matrix products. An ellipsis is spelled out as labels that no letter can be.
class Einsum {
 public:
  explicit Einsum(OpContext& op) : tracer_(op.tracer) {
    std::string equation = op.attribute<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow) + ",";
    size_t start = 0;
    for (const Value& input : op.inputs()) {
      const size_t comma = left.find(',', start);
      if (comma == std::string::npos) fail("its equation has too few operands");
      expect_same_type(op.input(0), input);
      add_operand(input, left.substr(start, comma - start));
      start = comma + 1;
    }
    if (start != left.size()) fail("its equation has too many operands");
    output_ = arrow == std::string::npos ? implicit_output(left) : spell_out(equation.substr(arrow + 2), ellipsis_);
    for (const char label : output_) {
      if (!sizes_.contains(label) || std::count(output_.begin(), output_.end(), label) > 1)
        fail("its equation has a bad output");
    }
  }

  Value evaluate() const {
    Term result = terms_.front();
    for (size_t k = 1; k < terms_.size(); ++k) {
      std::string needed = output_;
      for (size_t later = k + 1; later < terms_.size(); ++later) needed += terms_[later].labels;
      result = multiply(summed(result, needed + terms_[k].labels), summed(terms_[k], needed + result.labels), needed);
    }
    return arrange(summed(result, output_), output_);
  }

 private:
  struct Term {
    Value value;
    std::string labels;
  };

  static bool has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

  /// Each label of `labels` once, if its being in `other` is as `wanted`.
  static std::string pick(const std::string& labels, const std::string& other, bool wanted) {
    std::string picked;
    for (const char label : labels) {
      if (has(other, label) == wanted && !has(picked, label)) picked += label;
    }
    return picked;
  }

  static std::string spell_out(std::string labels, size_t ellipsis) {
    std::string hidden;
    for (size_t k = ellipsis; k > 0; --k) hidden += static_cast<char>(k);
    if (const size_t dots = labels.find("..."); dots != std::string::npos) labels.replace(dots, 3, hidden);
    return labels;
  }

  std::string implicit_output(const std::string& left) const {
    std::string output = spell_out("...", ellipsis_);
    for (const auto& [label, size] : sizes_) {
      if (std::count(left.begin(), left.end(), label) == 1 && !has(output, label)) output += label;
    }
    return output;
  }

  void add_operand(const Value& value, const std::string& written) {
    const size_t letters = spell_out(written, 0).size();
    const size_t hidden = value.rank() - std::min(letters, value.rank());
    const std::string labels = spell_out(written, hidden);
    if (labels.size() != value.rank())
      fail("'{}' has {} axes, which '{}' does not fit", value.name, value.rank(), written);
    ellipsis_ = std::max(ellipsis_, hidden);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      Operand& size = sizes_.try_emplace(labels[axis], value.size(axis)).first->second;
      const Dim joint = tracer_.require_broadcast(size, value.size(axis), axis);
      if (joint != size.size) size = joint == value.shape[axis] ? value.size(axis) : Operand{joint};
    }
    terms_.push_back({value, labels});
  }

  Dims shape_of(const std::string& labels) const {
    Dims shape;
    for (const char label : labels) shape.push_back(sizes_.at(label).size);
    return shape;
  }

  Value arrange(const Term& term, const std::string& order) const {
    return tracer_.map(term.value.type, shape_of(order), [&](const Dims& i) {
      Dims source;
      for (const char label : term.labels) source.push_back(i[order.find(label)]);
      return term.value.broadcast_at(source, shape_of(term.labels));
    });
  }

  /// `term` as [batch..., the product of `rows`, the product of `columns`].
  Value as_matrices(const Term& term, const std::string& batch, const std::string& rows,
                    const std::string& columns) const {
    return reshape(tracer_, arrange(term, batch + rows + columns),
                   joined(shape_of(batch), {product(shape_of(rows)), product(shape_of(columns))}));
  }

  Term summed(const Term& term, const std::string& needed) const {
    const std::string kept = pick(term.labels, needed, true);
    const std::string dropped = pick(term.labels, needed, false);
    if (dropped.empty()) return term;
    const Value sums = reduce_rows(tracer_, as_matrices(term, kept, "", dropped), Op::kReduceSum);
    return {reshape(tracer_, sums, shape_of(kept)), kept};
  }

  Term multiply(const Term& a, const Term& b, const std::string& needed) const {
    const std::string shared = pick(a.labels, b.labels, true);
    const std::string batch = pick(shared, needed, true);
    const std::string inner = pick(shared, needed, false);
    const std::string rows = pick(a.labels, shared, false);
    const std::string columns = pick(b.labels, shared, false);
    const Value result = matmul(tracer_, as_matrices(a, batch, rows, inner), as_matrices(b, batch, inner, columns));
    return {reshape(tracer_, result, shape_of(batch + rows + columns)), batch + rows + columns};
  }

  Tracer& tracer_;
  std::vector<Term> terms_;
  std::map<char, Operand> sizes_;
  size_t ellipsis_ = 0;
  std::string output_;
};

}  // namespace

Value broadcast_matmul(Tracer& tracer, const Value& a, const Value& b, const Multiplier& multiply) {
  expect_same_type(a, b);
  const size_t b_inner = b.rank() == 1 ? 0 : b.rank() - 2;
  const Dim inner = tracer.require_equal(a.size(a.rank() - 1), b.size(b_inner), kInnerSizes);
  const Dims batch = tracer.broadcast_shape({batch_of(a), batch_of(b)});
  const Dim rows = a.rank() == 1 ? 1 : a.shape[a.rank() - 2];
  const Dim columns = b.rank() == 1 ? 1 : b.shape.back();

  const Value left = expand(tracer, with_size(tracer, a, a.rank() - 1, inner), joined(batch, {rows, inner}));
  Value right = with_size(tracer, b, b_inner, inner);
  right = product(batch_of(b).shape) == 1 ? reshape(tracer, right, {inner, columns})
                                          : expand(tracer, right, joined(batch, {inner, columns}));
  Dims shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  return reshape(tracer, multiply(tracer, left, right), shape);
}

void add_product_operators(Registry& registry) {
  registry["MatMul"] = [](OpContext& op) {
    return Outputs{broadcast_matmul(op.tracer, op.input(0, 1), op.input(1, 1))};
  };
  registry["Gemm"] = gemm;
  registry["Einsum"] = [](OpContext& op) { return Outputs{Einsum(op).evaluate()}; };
}

}  // namespace pliant
