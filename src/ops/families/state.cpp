#include "ops/compose.h"
#include "ops/families/heads.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

// The layers of language models that carry a state from one call to the next.
namespace pliant {
namespace {

using namespace math;

/// The recurrence is written out position by position, so each length has a plan of its own.
constexpr int64_t kMostPositions = 1024;

void require_shape(OpContext& op, const Value& given, const Dims& shape, const char* what) {
  if (given.rank() != shape.size()) fail("'{}' has {} axes, not {}", given.name, given.rank(), shape.size());
  for (size_t k = 0; k < shape.size(); ++k) {
    op.tracer.require_equal(given.size(k), {shape[k]}, fmt::format("needs {} to fit on axis {}", what, k));
  }
}

class LinearAttention {
 public:
  explicit LinearAttention(OpContext& op)
      : op_(op),
        rule_(choice(op, "update_rule", {"gated_delta", "linear", "gated", "delta"})),
        queries_(heads(0, "q_num_heads")),
        keys_(heads(1, "kv_num_heads")),
        values_(heads(2, "kv_num_heads")),
        state_shape_{queries_.shape[0], keys_.shape[1], queries_.shape[3], values_.shape[3]} {
    if (op.has("v_num_heads")) fail_unsupported("v_num_heads");
    sharing_ = divided_axis(op.tracer, queries_, 1, keys_.shape[1], "the keys' heads");
    const Dims front{queries_.shape[0], keys_.shape[1], queries_.shape[2]};
    require_shape(op, keys_, joined(front, {state_shape_[2]}), "its keys");
    require_shape(op, values_, joined(front, {state_shape_[3]}), "its values");
    if (op.has_input(3)) require_shape(op, op.input(3), state_shape_, "its state");
    if (is_gated()) {
      decay_ = heads(4, "kv_num_heads");
      require_shape(op, decay_, joined(front, {decay_.shape[3] == 1 ? 1 : state_shape_[2]}), "its decay");
    }
    if (corrects()) {
      require_shape(op, op.input(5), {front[0], front[2], op.input(5, 3).shape[2] == 1 ? 1 : front[1]}, "its beta");
    }
  }

  Outputs outputs() const {
    Tracer& tracer = op_.tracer;
    const int64_t length = tracer.decide(queries_.shape[2]);
    if (length < 1 || length > kMostPositions)
      fail_unsupported("{} positions; it takes 1 to {}", length, kMostPositions);
    Value state = tracer.map(DType::kF32, state_shape_,
                             [&](const Dims& i) { return op_.has_input(3) ? single(op_.input(3), i) : real_expr(0); });
    std::vector<std::optional<Value>> results;
    for (int64_t t = 0; t < length; ++t) {
      state = updated(state, t);
      results.emplace_back(read(state, queries_, sharing_, t));
    }
    const Value all = invoke(op_, "Concat", results, {{"axis", int64_t{2}}});
    const Expr scale = op_.real("scale", 0) != 0 ? real_expr(op_.real("scale", 0))
                                                 : real_expr(1) / call(Op::kSqrt, as_real(state_shape_[2]));
    const Value scaled = tracer.map(
        queries_.type, all.shape, [&](const Dims& i) { return cast(all.at(i) * scale, compute_type(queries_.type)); });
    return {join_heads(tracer, scaled), invoke(op_, "CastLike", {state, op_.input(op_.has_input(3) ? 3 : 0)})};
  }

 private:
  static Expr single(const Value& x, const Dims& i) { return cast(x.at(i), DType::kF32); }
  bool is_gated() const { return rule_.starts_with("gated"); }
  bool corrects() const { return rule_.ends_with("delta"); }

  Value heads(size_t input, const char* count_attribute) const {
    expect_real(input_of_rank(op_, input, 3));
    return split_heads(op_, input, count_attribute);
  }

  /// What `state` holds for the vectors of `probes` at position `t`: [batch, heads, 1, size].
  Value read(const Value& state, const Value& probes, Dim sharing, int64_t t) const {
    const Dims shape{state_shape_[0], probes.shape[1], state_shape_[2], state_shape_[3]};
    return op_.tracer.map_rows(DType::kF32, shape, 2, false, [&](const Dims& i) {
      return call(Op::kReduceSum,
                  single(probes, {i[0], i[1], t, i[2]}) * state.at({i[0], floor_div(i[1], sharing), i[2], i[3]}));
    });
  }

  Value updated(const Value& before, int64_t t) const {
    const Value state = !is_gated() ? before : op_.tracer.map(DType::kF32, state_shape_, [&](const Dims& i) {
      return before.at(i) * call(Op::kExp, single(decay_, {i[0], i[1], t, decay_.shape[3] == 1 ? 0 : i[2]}));
    });
    const Value recalled = corrects() ? read(state, keys_, 1, t) : Value{};
    return op_.tracer.map(DType::kF32, state_shape_, [&](const Dims& i) {
      Expr value = single(values_, {i[0], i[1], t, i[3]});
      if (corrects()) {
        const Value& rate = op_.input(5);
        value = single(rate, {i[0], t, rate.shape[2] == 1 ? 0 : i[1]}) * (value - recalled.at({i[0], i[1], 0, i[3]}));
      }
      return state.at(i) + single(keys_, {i[0], i[1], t, i[2]}) * value;
    });
  }

  OpContext& op_;
  std::string rule_;
  Value queries_;
  Value keys_;
  Value values_;
  Value decay_;
  Dims state_shape_;
  Dim sharing_;
};

/// A depthwise convolution that looks back, into the end of the call before.
Outputs causal_convolution(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& x = input_of_rank(op, 0, 3);
  const Value& weights = input_of_rank(op, 1, 3);
  const int64_t dilation = positive_attribute(op, "dilation", 1);
  const Dims state_shape{x.shape[0], x.shape[1], (weights.shape[2] - 1) * dilation};
  if (op.has_input(3)) require_shape(op, op.input(3), state_shape, "its state");
  const Value past = op.has_input(3) ? op.input(3) : tracer.map(x.type, state_shape, [&](const Dims&) {
    return constant_expr(compute_type(x.type), {});
  });
  const Value whole = invoke(op, "Concat", {past, x}, {{"axis", int64_t{2}}});
  Value result = invoke(op, "Conv", {whole, weights, op.has_input(2) ? std::optional(op.input(2)) : std::nullopt},
                        {{"group", tracer.decide(weights.shape[0])}, {"dilations", std::vector{dilation}}});
  if (choice(op, "activation", {"none", "silu", "swish"}) != "none") result = invoke(op, "Swish", {result});
  return {result, tracer.map(x.type, state_shape, [&](const Dims& i) {
            return whole.at({i[0], i[1], i[2] + x.shape[2]});
          })};
}

}  // namespace

void add_state_operators(Registry& registry) {
  registry["LinearAttention"] = [](OpContext& op) { return LinearAttention(op).outputs(); };
  registry["CausalConvWithState"] = causal_convolution;
}

}  // namespace pliant
