#include <limits>

#include "base/onnx_type.h"
#include "ops/families/heads.h"
#include "ops/families/product.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

// Attention is spelled out as product, softmax and product, which the passes fuse as they do an exporter's.
namespace pliant {
namespace {

using namespace math;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// `keys` with a head for each of the queries': a run of query heads shares one.
Value shared_out(Tracer& tracer, const Value& keys, const Value& queries) {
  Dims shape = keys.shape;
  shape[0] =
      tracer.require_equal(queries.size(0), keys.size(0), "needs queries, keys and values with equal batch sizes");
  shape[1] = queries.shape[1];
  const Dim sharing = divided_axis(tracer, queries, 1, keys.shape[1], "the keys' heads");
  Value shared = tracer.map(keys.type, shape, [&](const Dims& i) {
    return keys.at({i[0], floor_div(i[1], sharing), i[2], i[3]});
  });
  shared.name = keys.name;
  return shared;
}

Value scaled_scores(OpContext& op, const Value& queries, const Value& keys) {
  expect_real(queries);
  Value columns = swap_last_axes(op.tracer, shared_out(op.tracer, keys, queries));
  const Value sums = broadcast_matmul(op.tracer, queries, columns);
  const DType type = compute_type(queries.type);
  const Expr scale = op.has("scale") ? real_expr(op.real("scale", 1), type)
                                     : real_expr(1, type) / call(Op::kSqrt, as_real(queries.shape[3], type));
  return op.tracer.map(sums.type, sums.shape, [&](const Dims& i) { return sums.at(i) * scale; });
}

/// All that an Attention node says about which keys a query sees, as a term to add to its scores.
class Mask {
 public:
  Mask(OpContext& op, const Value& scores) : op_(op), type_(scores.type), shape_{1, 1, 1, scores.shape[3]} {
    if (follows_order()) shape_[2] = scores.shape[2];
    if (op.has_input(kLengths)) {
      integer_input(op, kLengths);
      shape_[0] = op.tracer.require_equal(scores.size(0), input_of_rank(op, kLengths, 1).size(0),
                                          "needs a length for each item");
    }
    if (!op.has_input(kGiven)) return;
    const Value& given = op.input(kGiven, 1);
    if (given.rank() > 4) fail("its mask has {} axes, and the most is 4", given.rank());
    for (size_t k = 0; k + 1 < given.rank(); ++k) {
      const size_t axis = 4 - given.rank() + k;
      op.tracer.require(either(equal(given.shape[k], scores.shape[axis]), equal(given.shape[k], 1)), Rule::kBroadcast,
                        fmt::format("needs a mask whose axis {} fits the scores, or is 1", k),
                        {scores.size(axis), given.size(k)});
      if (given.shape[k] != 1) shape_[axis] = scores.shape[axis];
    }
    op.tracer.require_at_least(scores.size(3), given.size(given.rank() - 1), "needs a mask no longer than its keys");
  }

  bool is_absent() const { return !follows_order() && !can_hide_all(); }
  bool can_hide_all() const { return op_.has_input(kGiven) || op_.has_input(kLengths) || before() >= 0; }

  Value terms() const {
    return op_.tracer.map(type_, shape_, [&](const Dims& i) {
      Expr term = real_expr(0, compute_type(type_));
      Expr sees = in_order(i);
      if (op_.has_input(kLengths)) sees = sees & is_less(dim_expr(i[3]), op_.input(kLengths).at({i[0]}));
      if (op_.has_input(kGiven)) {
        // A mask that is too short hides the keys past its end.
        const Value& given = op_.input(kGiven);
        const Dim length = given.shape.back();
        const Expr entry = given.broadcast_at({i[0], i[1], i[2], length == shape_[3] ? i[3] : min(i[3], length - 1)},
                                              {shape_[0], shape_[1], shape_[2], length});
        sees = sees & condition_expr(less(i[3], length));
        (given.type == DType::kBool ? sees : term) =
            given.type == DType::kBool ? sees & entry : cast(entry, term->type);
      }
      return select(sees, term, number(term, kHidden));
    });
  }

 private:
  static constexpr size_t kGiven = 3;
  static constexpr size_t kPastKeys = 4;
  static constexpr size_t kLengths = 6;

  /// How many keys before and after its own place a query sees; -1 for all.
  int64_t before() const { return op_.integer("left_window_size", -1); }
  int64_t after() const { return op_.integer("is_causal", 0) != 0 ? 0 : op_.integer("right_window_size", -1); }
  bool follows_order() const { return before() >= 0 || after() >= 0; }

  Expr in_order(const Dims& i) const {
    Expr place = dim_expr(i[2]);
    if (op_.has_input(kPastKeys)) {
      place = place + dim_expr(op_.input(kPastKeys).shape[2]);
    } else if (op_.has_input(kLengths)) {
      place = place + op_.input(kLengths).at({i[0]}) - dim_expr(shape_[2]);
    }
    Expr sees = condition_expr(1);
    if (before() >= 0) sees = sees & is_at_most(place, dim_expr(i[3] + before()));
    if (after() >= 0) sees = sees & is_at_most(dim_expr(i[3] - after()), place);
    return sees;
  }

  OpContext& op_;
  DType type_;
  Dims shape_;
};

Outputs attention(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value queries = split_heads(op, 0, "q_num_heads");
  const auto with_past = [&](size_t now, size_t past) {
    Value heads = split_heads(op, now, "kv_num_heads");
    return op.has_input(past) ? invoke(op, "Concat", {op.input(past), heads}, {{"axis", int64_t{2}}}) : heads;
  };
  const Value keys = with_past(1, 4);
  const Value values = with_past(2, 5);

  std::vector<Value> stages(3, scaled_scores(op, queries, keys));  // what the last output may show
  if (const float cap = op.real("softcap", 0); cap > 0) {
    stages[1] = stages[2] = tracer.map(queries.type, stages[0].shape, [&](const Dims& i) {
      return call(Op::kTanh, stages[0].at(i) / number(stages[0].at(i), cap)) * cap;
    });
  }
  const Mask mask(op, stages[0]);
  const Value terms = mask.terms();
  if (!mask.is_absent()) stages[2] = invoke(op, "Add", {stages[1], terms});
  const Value weights = invoke(op, "Softmax", {stages[2]});
  // A query that sees no key gives zeros.
  const auto unless_blind = [&](const Value& x) {
    if (!mask.can_hide_all()) return x;
    const Value best = tracer.map_rows(DType::kBool, terms.shape, 3, false, [&](const Dims& i) {
      return is_equal(call(Op::kReduceMax, terms.at(i)), number(terms.at(i), kHidden));
    });
    return tracer.map(x.type, x.shape, [&](const Dims& i) {
      return select(best.broadcast_at(i, x.shape), number(x.at(i), 0), x.at(i));
    });
  };
  const Value result = unless_blind(broadcast_matmul(tracer, weights, shared_out(tracer, values, queries)));
  Outputs outputs{op.input(0).rank() == 3 ? join_heads(tracer, result) : result, keys, values};
  if (wants_output(op, 3)) {
    const int64_t shown = op.integer("qk_matmul_output_mode", 0);
    if (shown < 0 || shown > 3) fail("its qk_matmul_output_mode is {}", shown);
    outputs.push_back(shown == 3 ? unless_blind(weights) : stages[static_cast<size_t>(shown)]);
  }
  return outputs;
}

/// The scores and the weights each pass through a graph of the model's own.
Outputs flex_attention(OpContext& op) {
  const Value& queries = input_of_rank(op, 0, 4);
  const int64_t precision = op.integer("softmax_precision", onnx_type_code(compute_type(queries.type)));
  const auto modified = [&](const char* name, const Value& x) {
    if (!op.has(name)) return x;
    const Outputs results = op.tracer.trace_body(*op.attribute<std::shared_ptr<const Graph>>(name), {x});
    if (results.size() != 1) fail("its {} has {} outputs, not 1", name, results.size());
    return results.front();
  };
  const Value scores = invoke(op, "Cast", {scaled_scores(op, queries, input_of_rank(op, 1, 4))}, {{"to", precision}});
  const Value weights = modified("prob_mod", invoke(op, "Softmax", {modified("score_mod", scores)}));
  const Value values = invoke(op, "CastLike", {shared_out(op.tracer, input_of_rank(op, 2, 4), queries), weights});
  return {invoke(op, "CastLike", {invoke(op, "MatMul", {weights, values}), queries})};
}

Outputs rotary_embedding(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value x = split_heads(op, 0, "num_heads");
  expect_real(x);
  const Dim turned = op.integer("rotary_embedding_dim", 0) > 0 ? op.integer("rotary_embedding_dim", 0) : x.shape[3];
  tracer.require_at_least(x.size(3), {turned}, "turns part of each head, which must be that large");
  tracer.require(equal(mod(turned, 2), 0), Rule::kDivides, "turns pairs of numbers", {x.operand(turned), {2}});
  const Dim half = floor_div(turned, 2);
  const Dims angles{x.shape[0], x.shape[2], half};
  const auto table = [&](size_t input) {
    expect_same_type(x, op.input(input));
    const Value& given = input_of_rank(op, input, op.has_input(3) ? 2 : 3);
    tracer.require_equal(given.size(given.rank() - 1), {half}, "needs an angle for each pair");
    const Value rows = op.has_input(3) ? invoke(op, "Gather", {given, input_of_rank(op, 3, 2)}) : given;
    for (size_t k = 0; k < 2; ++k) {
      tracer.require(either(equal(rows.shape[k], angles[k]), equal(rows.shape[k], 1)), Rule::kBroadcast,
                     "needs angles for each item and position", {x.size(2 * k), rows.size(k)});
    }
    return expand(tracer, rows, angles);
  };
  const Value cosines = table(1);
  const Value sines = table(2);
  const bool interleaved = op.integer("interleaved", 0) != 0;
  const Value result = tracer.map(x.type, x.shape, [&](const Dims& i) {
    const Dim is_turned = less(i[3], turned);
    const Dim is_first = interleaved ? equal(mod(i[3], 2), 0) : less(i[3], half);
    const Dim apart = interleaved ? 1 : half;
    const Dims angle{i[0], i[2], interleaved ? floor_div(i[3], 2) : mod(i[3], half)};
    const Expr other =
        x.at({i[0], i[1], i[2], i[3] + select(is_first, apart, -apart)}, is_turned) * sines.at(angle, is_turned);
    const Expr own = x.at(i) * cosines.at(angle, is_turned);
    return select(condition_expr(is_turned), select(condition_expr(is_first), own - other, own + other), x.at(i));
  });
  return {op.input(0).rank() == 3 ? join_heads(tracer, result) : result};
}

/// Writes new positions into a cache.
Outputs tensor_scatter(OpContext& op) {
  const Value& cache = op.input(0, 2);
  const Value& update = input_of_rank(op, 1, cache.rank());
  expect_same_type(cache, update);
  const size_t axis = op.axis(-2, cache.rank());
  if (axis == 0) fail("its axis cannot be that of the batch");
  for (size_t k = 0; k < cache.rank(); ++k) {
    if (k != axis)
      op.tracer.require_equal(cache.size(k), update.size(k), fmt::format("needs an update that fits axis {}", k));
  }
  op.tracer.require_at_least(cache.size(axis), update.size(axis), "needs a cache as long as the update");
  if (op.has_input(2))
    op.tracer.require_equal(cache.size(0), input_of_rank(op, 2, 1).size(0), "needs a start for each item");
  if (update.shape[axis] == 0) return {cache};
  const bool wraps = choice(op, "mode", {"linear", "circular"}) == "circular";
  const Expr capacity = dim_expr(cache.shape[axis]);
  const Expr count = dim_expr(update.shape[axis]);
  return {op.tracer.map(cache.type, cache.shape, [&](Dims i) {
    const Expr kept = cache.at(i);
    Expr start = op.has_input(2) ? integer_input(op, 2).at({i[0]}) : integer_expr(0);
    if (!wraps) start = checked_position(start, cache.shape[axis] - update.shape[axis] + 1);
    const Expr step =
        call(Op::kRemainder, dim_expr(i[axis]) - call(Op::kRemainder, start, capacity) + capacity, capacity);
    i[axis] = 0;
    return select(is_less(step, count), update.at(i, {axis}, {clamp_index(step, count)}), kept);
  })};
}

}  // namespace

Value split_heads(OpContext& op, size_t input, const char* count_attribute) {
  const Value& x = op.input(input);
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("'{}' has {} axes, not 3 or 4", x.name, x.rank());
  const int64_t heads = positive_attribute(op, count_attribute);
  const Dim size = divided_axis(op.tracer, x, 2, heads, "heads");
  return transpose(op.tracer, reshape(op.tracer, x, {x.shape[0], x.shape[1], heads, size}), {0, 2, 1, 3});
}

Value join_heads(Tracer& tracer, const Value& x) {
  return reshape(tracer, transpose(tracer, x, {0, 2, 1, 3}), {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

void add_attention_operators(Registry& registry) {
  registry["Attention"] = attention;
  registry["ai.onnx.preview::FlexAttention"] = flex_attention;
  registry["RotaryEmbedding"] = rotary_embedding;
  registry["TensorScatter"] = tensor_scatter;
}

}  // namespace pliant
