#include <algorithm>

#include "passes/editing.h"
#include "passes/linear.h"
#include "passes/passes.h"
#include "passes/relative_positions.h"

// Matching steps, not nodes, makes this blind to how an exporter spelled its reshapes, transposes, scales and casts.
namespace pliant {
namespace {

/// Every back end takes heads up to this size. Larger ones stay two products and a softmax.
constexpr int64_t kLargestHead = 256;

/// x, if `value` is exp(x - max x) / sum exp(x - max x).
std::optional<Expr> softmax_argument(Expr value) {
  while (value->op == Op::kNarrow) value = value->args[0];
  if (value->op != Op::kDiv || value->args[0]->op != Op::kExp) return std::nullopt;
  const Expr& weight = value->args[0];
  const Expr& shifted = weight->args[0];
  if (value->args[1] != apply(Op::kReduceSum, {weight}) || shifted->op != Op::kSub) return std::nullopt;
  const Expr& x = shifted->args[0];
  if (shifted->args[1] != apply(Op::kReduceMax, {x}) ||
      contains(x, [](const Expr& part) { return is_reduction(part->op); })) {
    return std::nullopt;
  }
  return x;
}

/// An operand over the indices of [batch..., queries, keys, D], or [batch..., queries, keys, Dv] for the values.
struct Operand {
  BufferId buffer;
  Dim position;
};

/// Works back from the second product, in the space of its weights.
class AttentionMatcher {
 public:
  AttentionMatcher(Plan& plan, const Uses& uses, const Step& second)
      : plan_(plan),
        pool_(*plan.dims),
        uses_(uses),
        second_(second),
        weights_(std::get<MatMul>(second.primitive).a),
        batch_axes_(second.shape.size() - 2) {}

  /// The steps that replace the second product.
  std::optional<std::vector<Step>> match() {
    const std::optional<size_t> producer = uses_.private_producer(weights_.buffer);
    if (!producer || !is_head(second_.shape.back())) return std::nullopt;
    const Step& softmax = plan_.steps[*producer];
    if (!is_map(softmax) || !stores_in_order(plan_, softmax)) return std::nullopt;
    const std::optional<Expr> argument = softmax_argument(softmax.stores[0].value);
    if (!argument) return std::nullopt;

    const Dims indices = pool_.indices(weights_.shape);
    const Dims at = unravel(position_in(weights_, indices), softmax.shape);
    if (at.back() != indices.back() || softmax.shape.back() != weights_.shape.back()) return std::nullopt;
    const Expr score = substitute_indices(*argument, at);
    std::vector<Expr> loads;
    visit({score}, [&](const Expr& expr) {
      if (is_plain_load(expr)) loads.push_back(expr);
    });
    for (const Expr& load : loads) {
      if (!match_first_product(score, load)) continue;
      nodes_.insert(nodes_.end(), softmax.nodes.begin(), softmax.nodes.end());
      return build();
    }
    return std::nullopt;
  }

 private:
  static bool is_head(Dim size) {
    return size.is_constant() && size.constant() >= 1 && size.constant() <= kLargestHead;
  }

  bool match_first_product(const Expr& score, const Expr& load) {
    const std::optional<size_t> producer = uses_.private_producer(load->buffer);
    if (!producer) return false;
    const Step& first = plan_.steps[*producer];
    const auto* matmul = std::get_if<MatMul>(&first.primitive);
    if (matmul == nullptr || !stores_in_order(plan_, first) || !is_head(matmul->a.shape.back())) return false;

    space_ = weights_.shape;
    space_.push_back(matmul->a.shape.back());
    const ProductElement element =
        product_element(first, plan_.position(load), pool_.index(batch_axes_ + 2, space_.back()));
    if (element.a.uses_axis(batch_axes_ + 1) || element.b.uses_axis(batch_axes_)) return false;
    q_ = {matmul->a.buffer, element.a};
    k_ = {matmul->b.buffer, element.b};
    nodes_ = first.nodes;

    const Expr epilogue = substitute_indices(first.stores[0].value, unravel(plan_.position(load), first.shape));
    const Expr whole = rewrite({score}, [&](const Expr& expr) { return expr == load ? epilogue : expr; })[0];
    // Rounding the scores, as a half-precision model does, is not worth keeping.
    const Expr exact = rewrite({whole}, [](const Expr& expr) {
      return expr->op == Op::kNarrow && is_float(expr->type) ? expr->args[0] : expr;
    })[0];
    score_ = as_linear(exact).value_or(Linear{});
    return score_.scale > 0;
  }

  std::optional<std::vector<Step>> build() {
    Attention attention;
    attention.scale = static_cast<float>(score_.scale);
    attention.positions = take_relative_positions(plan_, uses_, space_, q_.buffer, q_.position, score_.terms);
    const View& values = std::get<MatMul>(second_.primitive).b;
    Dims in_values = pool_.indices(Dims(second_.shape.begin(), second_.shape.end() - 2));
    in_values.insert(in_values.end(), {pool_.index(batch_axes_ + 1, space_[batch_axes_ + 1]),
                                       pool_.index(batch_axes_ + 2, second_.shape.back())});
    const Operand v{values.buffer, position_in(values, in_values)};

    Step step = second_;
    std::optional<Step> epilogue;
    const std::optional<Operand> bias = gather_bias();
    Dims positions{q_.position, k_.position, v.position, bias ? bias->position : 0,
                   plan_.position(step.stores[0].place)};
    if (!stores_plainly(step, positions)) {
      std::tie(step, epilogue) = split_epilogue(plan_, second_, plan_.buffer(weights_.buffer).type);
      positions.back() = plan_.position(step.stores[0].place);
    }
    batch_ = refine_batch(positions);
    if (batch_.shape.size() > kMostAttentionBatchAxes) return std::nullopt;

    const Dim queries = space_[batch_axes_];
    const Dim keys = space_[batch_axes_ + 1];
    attention.q = rows_of(q_, 0, 2, {queries, space_.back()});
    attention.k = rows_of(k_, 1, 2, {keys, space_.back()});
    attention.v = rows_of(v, 1, 2, {keys, second_.shape.back()});
    if (bias) attention.bias = rows_of(*bias, 0, 1, {queries, keys});
    const auto [shape, old_indices] = finer(0, 1, {queries, second_.shape.back()});
    reindex(step, shape, old_indices);
    step.primitive = attention;
    step.nodes = nodes_;
    add_nodes(step, second_.nodes);
    steps_.push_back(std::move(step));
    if (epilogue) steps_.push_back(std::move(*epilogue));
    return steps_;
  }

  /// Splits the batch axes as `positions` need, and leaves out those of size 1.
  Refinement refine_batch(const Dims& positions) const {
    Refinement batch = refine(pool_, Dims(space_.begin(), space_.end() - 3), positions);
    Dims kept;
    Dims renumbered;
    for (const Dim size : batch.shape) {
      renumbered.push_back(pool_.index(kept.size(), size));
      if (size != 1) kept.push_back(size);
    }
    return {kept, Substitution::of_indices(renumbered)(batch.old_indices), {}, 1};
  }

  bool stores_plainly(const Step& step, const Dims& positions) {
    const Store& store = step.stores[0];
    if (step.stores.size() != 1 || store.value->op != Op::kResult || store.place->dim != 1) return false;
    batch_ = refine_batch(positions);
    const auto [shape, old_indices] = finer(0, 1, {step.shape[batch_axes_], step.shape.back()});
    const std::optional<View> view = view_at(0, Substitution::of_indices(old_indices)(positions.back()), shape);
    return view && view->strides.back() == 1;
  }

  /// [finer batch..., matrix...], and the old indices in it when the axes `rows` and `columns` after the batch make
  /// the matrix.
  std::pair<Dims, Dims> finer(size_t rows, size_t columns, const Dims& matrix) const {
    Dims shape = batch_.shape;
    shape.insert(shape.end(), matrix.begin(), matrix.end());
    Dims old_indices = batch_.old_indices;
    old_indices.resize(batch_axes_ + 3, 0);
    old_indices[batch_axes_ + rows] = pool_.index(shape.size() - 2, matrix[0]);
    old_indices[batch_axes_ + columns] = pool_.index(shape.size() - 1, matrix[1]);
    return {shape, old_indices};
  }

  /// A view whose rows are contiguous, or that of a copy made for the purpose.
  View rows_of(const Operand& operand, size_t rows, size_t columns, const Dims& matrix) {
    const auto [shape, old_indices] = finer(rows, columns, matrix);
    const Dim position = Substitution::of_indices(old_indices)(operand.position);
    const std::optional<View> view = view_at(operand.buffer, position, shape);
    const bool is_bias = columns == 1;
    if (view && (is_bias || view->strides.back() == 1)) return *view;
    const Operand copy =
        store(shape, plan_.load(operand.buffer, unravel(position, plan_.buffer(operand.buffer).shape)), ~uint64_t{0});
    return view_at(copy.buffer, copy.position, shape).value();
  }

  /// The remaining terms as one tensor.
  std::optional<Operand> gather_bias() {
    if (score_.terms.empty()) return std::nullopt;
    const Expr sum = score_.sum_of_terms();
    if (is_plain_load(sum)) return Operand{sum->buffer, plan_.position(sum)};
    // A mask for each window repeats from picture to picture, and is stored just once.
    const Refinement space = refine(pool_, weights_.shape, dims_of({sum}), {.axes = (uint64_t{1} << batch_axes_) - 1});
    const Expr refined = substitute_indices(sum, space.old_indices);
    uint64_t used = 0;
    for (const Dim dim : dims_of({refined})) used |= dim.index_mask();
    const Operand stored = store(space.shape, refined, used);
    const Dims digits = reshape_indices(pool_.indices(weights_.shape), weights_.shape, space.shape);
    return Operand{stored.buffer, Substitution::of_indices(digits)(stored.position)};
  }

  /// Adds a step that writes `value` along the axes of `shape` that are in the mask `used`.
  Operand store(Dims shape, const Expr& value, uint64_t used) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (((used >> axis) & 1U) == 0) shape[axis] = 1;
    }
    const Expr place = plan_.load(plan_.add_temporary(DType::kF32, shape), pool_.indices(shape));
    steps_.push_back({Map{}, shape, {{place, value}}, second_.nodes});
    return {place->buffer, plan_.position(place)};
  }

  Plan& plan_;
  DimPool& pool_;
  const Uses& uses_;
  const Step& second_;
  const View& weights_;
  size_t batch_axes_;

  Dims space_;
  Operand q_{};
  Operand k_{};
  Linear score_;
  std::vector<std::string> nodes_;
  Refinement batch_;
  std::vector<Step> steps_;
};

}  // namespace

void recognise_attention(Plan& plan) {
  const Uses uses(plan);
  std::vector<std::vector<Step>> replacements(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (!std::holds_alternative<MatMul>(plan.steps[i].primitive)) continue;
    replacements[i] = AttentionMatcher(plan, uses, plan.steps[i]).match().value_or(std::vector<Step>{});
  }
  replace_steps(plan, std::move(replacements));
}

}  // namespace pliant
