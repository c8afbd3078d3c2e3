#include "ops/families/suppress.h"

#include "base/log.h"
#include "ops/compose.h"
#include "ops/families/padded.h"
#include "ops/invoke.h"

namespace pliant {
namespace {

/// The one element of an optional input.
Expr single(OpContext& op, size_t input, DType type, std::string_view what) {
  if (!op.has_input(input)) return constant_expr(type, {});
  if (is_float(op.input(input).type) != is_float(type))
    fail("its {} must be {}", what, is_float(type) ? "a real number" : "an integer");
  return cast(only_element(op, input, what), type);
}

}  // namespace

BoxNumbers box_at(const Value& boxes, const Dims& indices) {
  BoxNumbers box;
  for (size_t k = 0; k < box.size(); ++k)
    box[k] = cast(boxes.at(joined(indices, {static_cast<int64_t>(k)})), DType::kF32);
  return box;
}

BoxNumbers sorted_corners(const BoxNumbers& corners) {
  return {apply(Op::kMin, {corners[0], corners[2]}), apply(Op::kMin, {corners[1], corners[3]}),
          apply(Op::kMax, {corners[0], corners[2]}), apply(Op::kMax, {corners[1], corners[3]})};
}

BoxNumbers corners_of(const BoxNumbers& centre_and_size) {
  const auto& [x, y, width, height] = centre_and_size;
  return {x - width * 0.5, y - height * 0.5, x + width * 0.5, y + height * 0.5};
}

Expr choose(Dim index, std::span<const Expr> choices) {
  Expr chosen = choices.back();
  for (size_t k = choices.size() - 1; k-- > 0;)
    chosen = select(condition_expr(equal(index, static_cast<int64_t>(k))), choices[k], chosen);
  return chosen;
}

Selection suppress(Tracer& tracer, const Selection& candidates, const SuppressionRule& rule, const Dims& boxes,
                   const std::function<BoxNumbers(const Dims&)>& corners, const ElementFunction& label) {
  const Value fields = tracer.map(DType::kF32, joined(boxes, {Suppression::kBoxFields}), [&](const Dims& i) {
    const Dims box = slice_of(i, 0, 3);
    const auto [left, top, right, bottom] = corners(box);
    const Expr area = (right - left + rule.area_margin) * (bottom - top + rule.area_margin);
    return choose(i[3],
                  std::array{left, top, right, bottom, area, label ? cast(label(box), DType::kF32) : real_expr(0)});
  });
  const Value threshold = tracer.map(DType::kF32, {1}, [&](const Dims&) { return rule.threshold; });
  const Value limit = tracer.map(DType::kI64, {1}, [&](const Dims&) { return rule.limit; });
  const Dims& rows = candidates.counts.shape;
  const std::vector<Value> results = run_routine(tracer, Suppression{rule.overlap_margin},
                                                 {fields, candidates.positions, candidates.counts, threshold, limit},
                                                 {{DType::kI64, joined(rows, {rule.most})}, {DType::kI64, rows}});
  return {results[0], results[1]};
}

void report_counts(OpContext& op, Dim scored, const Selection& candidates, const Selection& kept, Dim most_returned) {
  if (!log_enabled(LogLevel::kInfo)) return;
  Tracer& tracer = op.tracer;
  const auto at_most = [](const Expr& count, Dim most) { return apply(Op::kMin, {count, dim_expr(most)}); };
  const Value passed = reduce_rows(tracer, candidates.counts, Op::kReduceSum);
  const Value best = reduce_rows(tracer, candidates.counts, Op::kReduceSum,
                                 [&](const Expr& count) { return at_most(count, candidates.positions.shape[2]); });
  const Value left = reduce_rows(tracer, kept.counts, Op::kReduceSum);
  const Report report{op.node.name + ", image",
                      {"scores", "pass the threshold", "candidates", "after suppression", "returned"}};
  const Value counts = tracer.map(DType::kI64, {passed.shape[0], std::ssize(report.stages)}, [&](const Dims& i) {
    const Dims image{i[0]};
    return choose(i[1], std::array{dim_expr(scored), passed.at(image), best.at(image), left.at(image),
                                   at_most(left.at(image), most_returned)});
  });
  run_routine(tracer, report, {counts}, {});
}

Padded padded_non_max_suppression(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& boxes = op.input(0);
  const Value& scores = op.input(1);
  if (boxes.rank() != 3 || scores.rank() != 3) {
    fail("its boxes and scores have {} and {} axes, not 3", boxes.rank(), scores.rank());
  }
  expect_real(boxes);
  expect_real(scores);
  const int64_t is_centred = op.integer("center_point_box", 0);
  if (is_centred != 0 && is_centred != 1) fail("its center_point_box is {}, not 0 or 1", is_centred);
  tracer.require_equal(boxes.size(2), {4}, "needs four numbers for each box");
  tracer.require_equal(boxes.size(0), scores.size(0), "needs boxes and scores with equal batch sizes");
  const Dim count = tracer.require_equal(boxes.size(1), scores.size(2), "needs as many scores as boxes");
  const Dim images = scores.shape[0], classes = scores.shape[1];

  const Expr limit = single(op, 2, DType::kI64, "limit on boxes");
  const std::optional<Dim> known_limit = to_element(limit);
  const SuppressionRule rule{single(op, 3, DType::kF32, "IoU threshold"), limit,
                             known_limit ? min(count, max(*known_limit, 0)) : count};
  const Expr least_score = single(op, 4, compute_type(scores.type), "score threshold");
  const Value wanted = tracer.map(DType::kBool, scores.shape, [&](const Dims& i) {
    return op.has_input(4) ? apply(Op::kLess, {least_score, scores.at(i)}) : condition_expr(1);
  });
  const Selection candidates = sorted_order(tracer, scores, wanted, scores.shape[2], true);
  const Selection kept = suppress(tracer, candidates, rule, {images, 1, count}, [&](const Dims& i) {
    const BoxNumbers box = box_at(boxes, {i[0], i[2]});
    return is_centred != 0 ? corners_of(box) : sorted_corners(box);
  });
  report_counts(op, classes * count, candidates, kept, classes * count);

  const Dim total = product(kept.positions.shape);
  const Value numbers = reshape(tracer, kept.positions, {total});
  const Value is_kept = tracer.map(DType::kBool, kept.positions.shape, [&](const Dims& i) {
    return apply(Op::kLess, {dim_expr(i[2]), kept.counts.at({i[0], i[1]})});
  });
  const Selection found = true_positions(tracer, reshape(tracer, is_kept, {total}));
  const Value selected = tracer.map(DType::kI64, {total, 3}, [&](const Dims& i) {
    const Expr flat = found.positions.at({i[0]});
    const Expr row = flat / dim_expr(kept.positions.shape[2]);
    const Expr box = element_at(numbers, {0}, 0, flat);
    const std::array triple{row / dim_expr(classes), apply(Op::kRemainder, {row, dim_expr(classes)}), box};
    return unless_padding(i[0], found.counts.at({0}), choose(i[1], triple));
  });
  return {found.counts, {selected}, {0}};
}

}  // namespace pliant
