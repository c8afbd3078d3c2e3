#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "ops/compose.h"
#include "ops/families/suppress.h"
#include "ops/registry.h"

// The suppression plugins of TensorRT, mmdeploy and mmdet2trt. docs/plugins.md sets out how they differ.
namespace pliant {
namespace {

/// Exporters write a plugin's numbers as integers, as reals or as lists of one.
double number(const OpContext& op, std::string_view name, std::optional<double> fallback = std::nullopt) {
  if (!op.has(name) && fallback) return *fallback;
  if (!op.has(name)) fail("it lacks its attribute '{}'", name);
  const Attribute& given = op.node.attributes.find(name)->second;
  if (const auto* real = std::get_if<float>(&given)) return *real;
  if (const auto* list = std::get_if<std::vector<float>>(&given); list != nullptr && list->size() == 1)
    return list->front();
  if (const auto* list = std::get_if<std::vector<int64_t>>(&given); list != nullptr && list->size() == 1)
    return static_cast<double>(list->front());
  return static_cast<double>(op.attribute<int64_t>(name));
}

int64_t whole(const OpContext& op, std::string_view name, std::optional<double> fallback = std::nullopt) {
  const double value = number(op, name, fallback);
  if (!(std::abs(value) <= kLargestAxis) || value != std::floor(value))
    fail("its attribute '{}' is {}, and must be a whole number of 32 bits", name, value);
  return static_cast<int64_t>(value);
}

int64_t output_rows(const OpContext& op, std::string_view name) {
  const int64_t rows = whole(op, name);
  if (rows < 1) fail("its attribute '{}' is {}, and must be 1 or more", name, rows);
  return rows;
}

/// Checks boxes [B, N, 1 or C, 4] or [B, N, 4] against scores [B, N, C], and returns them with four axes.
Value checked_boxes(OpContext& op) {
  const Value& boxes = op.input(0);
  const Value& scores = op.input(1);
  if ((boxes.rank() != 3 && boxes.rank() != 4) || scores.rank() != 3)
    fail("its boxes and scores have {} and {} axes, not 3 or 4, and 3", boxes.rank(), scores.rank());
  expect_real(boxes);
  expect_real(scores);
  op.tracer.require_equal(boxes.size(boxes.rank() - 1), {4}, "needs four numbers for each box");
  op.tracer.require_equal(boxes.size(0), scores.size(0), "needs boxes and scores with equal batch sizes");
  op.tracer.require_equal(boxes.size(1), scores.size(1), "needs as many rows of scores as boxes");
  if (boxes.rank() == 3) return reshape(op.tracer, boxes, {boxes.shape[0], boxes.shape[1], 1, 4});
  op.tracer.require(either(equal(boxes.shape[2], 1), equal(boxes.shape[2], scores.shape[2])), Rule::kOther,
                    "needs one box for all classes, or one for each", {boxes.size(2), scores.size(2)});
  return boxes;
}

/// A row of a plugin's outputs, as expressions of its image and its place.
struct Detection {
  Expr number;
  Expr label;
};

/// The element of `x` [B, N, 1 or C, ...] for a detection. `indices` has zeros on those two axes.
Expr element_of_pair(const Value& x, const Dims& indices, const Detection& detection) {
  const Expr label = select(condition_expr(equal(x.shape[2], 1)), integer_expr(0), detection.label);
  return only_if(less(0, x.shape[1] * x.shape[2]), x.at(indices, {1, 2}, {detection.number, label}));
}

/// Each image's detections, best first, padded to a fixed number of rows.
class Detections {
 public:
  /// `boxes` are corners [B, N, 1 or C, 4], and `scores` are [B, N, C].
  Detections(Tracer& tracer, Value boxes, Value scores, int64_t rows, std::function<Expr(Dim)> count,
             std::function<Detection(const Dims&)> detection)
      : tracer_(tracer),
        boxes_(std::move(boxes)),
        scores_(std::move(scores)),
        shape_{scores_.shape[0], rows},
        count_(std::move(count)),
        detection_(std::move(detection)) {}

  Value counts(bool is_column) const {
    return tracer_.map(DType::kI32, is_column ? Dims{shape_[0], 1} : Dims{shape_[0]}, [&](const Dims& i) {
      return apply(Op::kMin, {count_(i[0]), dim_expr(shape_[1])});
    });
  }

  Value boxes(bool clips) const {
    return table(boxes_.type, {4}, 0, [&](const Dims& i) { return corner(i, i[2], clips); });
  }

  Value scores(DType type) const {
    return table(type, {}, 0, [&](const Dims& i) { return score(i); });
  }

  Value boxes_with_scores(bool clips) const {
    return table(boxes_.type, {5}, 0, [&](const Dims& i) {
      const Expr side = corner(i, min(i[2], 3), clips);
      return select(condition_expr(less(i[2], 4)), side, cast(score(i), side->type));
    });
  }

  Value labels(DType type, int padding) const {
    return table(type, {}, padding, [&](const Dims& i) { return detection_(i).label; });
  }

  Value numbers() const {
    return table(DType::kI32, {}, -1, [&](const Dims& i) { return detection_(i).number; });
  }

 private:
  Value table(DType type, const Dims& columns, int padding, const ElementFunction& element) const {
    return tracer_.map(type, joined(shape_, columns), [&](const Dims& i) {
      return unless_padding(i[1], count_(i[0]), cast(element(i), compute_type(type)), padding);
    });
  }

  Expr score(const Dims& i) const { return element_of_pair(scores_, {i[0], 0, 0}, detection_(i)); }

  Expr corner(const Dims& i, Dim side, bool clips) const {
    const Expr value = element_of_pair(boxes_, {i[0], 0, 0, side}, detection_(i));
    return clips ? apply(Op::kMin, {apply(Op::kMax, {value, constant_like(value, 0)}), constant_like(value, 1)})
                 : value;
  }

  Tracer& tracer_;
  Value boxes_;
  Value scores_;
  Dims shape_;
  std::function<Expr(Dim)> count_;
  std::function<Detection(const Dims&)> detection_;
};

/// Suppression can stop once an output is full, unless the log is to say how many boxes it would leave.
int64_t enough_to_keep(int64_t rows) { return log_enabled(LogLevel::kInfo) ? kLargestAxis : rows; }

struct PerClassRule {
  int64_t background = -1;
  double score_threshold = 0;
  double iou_threshold = 0;
  /// For each class; all of its boxes if 0 or less.
  int64_t candidates = 0;
  int64_t rows = 0;
  bool sorts_corners = false;
  float area_margin = 0;
  float overlap_margin = 0;
};

/// Suppresses among each class's best boxes, and then takes the best of all classes.
Detections detect_per_class(OpContext& op, const PerClassRule& rule) {
  Tracer& tracer = op.tracer;
  const Value boxes = checked_boxes(op);
  const Value& scores = op.input(1);
  const Dim images = scores.shape[0], count = scores.shape[1], classes = scores.shape[2];
  const Value by_class = swap_last_axes(tracer, scores);
  const Value wanted = tracer.map(DType::kBool, by_class.shape, [&](const Dims& i) {
    const Expr score = by_class.at(i);
    return apply(Op::kAnd, {condition_expr(negate(equal(i[1], rule.background))),
                            apply(Op::kLess, {constant_like(score, rule.score_threshold), score})});
  });
  const Dim most_candidates = rule.candidates > 0 ? min(count, rule.candidates) : count;
  const Selection candidates = sorted_order(tracer, by_class, wanted, most_candidates, true);
  const Dim most = min(most_candidates, enough_to_keep(rule.rows));
  const Selection kept = suppress(
      tracer, candidates, {real_expr(rule.iou_threshold), dim_expr(most), most, rule.area_margin, rule.overlap_margin},
      {images, boxes.shape[2], count}, [&](const Dims& i) {
        const BoxNumbers box = box_at(boxes, {i[0], i[2], i[1]});
        return rule.sorts_corners ? sorted_corners(box) : box;
      });
  report_counts(op, count * classes, candidates, kept, rule.rows);

  const Dims pooled{images, classes * most};
  const Value kept_scores = tracer.map(scores.type, kept.positions.shape,
                                       [&](const Dims& i) { return element_at(by_class, i, 2, kept.positions.at(i)); });
  const Value is_kept = tracer.map(DType::kBool, kept.positions.shape, [&](const Dims& i) {
    return apply(Op::kLess, {dim_expr(i[2]), kept.counts.at({i[0], i[1]})});
  });
  const Selection best = sorted_order(tracer, reshape(tracer, kept_scores, pooled), reshape(tracer, is_kept, pooled),
                                      min(pooled[1], rule.rows), true);
  const Value numbers = reshape(tracer, kept.positions, pooled);
  const auto detection = [=](const Dims& i) {
    const Expr place = best.positions.at({i[0], i[1]}, less(i[1], best.positions.shape[1]));
    return Detection{element_at(numbers, {i[0], 0}, 1, place), place / dim_expr(most)};
  };
  return {tracer, boxes, scores, rule.rows, [=](Dim image) { return best.counts.at({image}); }, detection};
}

enum class Batched { kFixed, kDynamic, kMmdet2trt };

Operator batched_nms(Batched kind) {
  return [kind](OpContext& op) -> Outputs {
    PerClassRule rule{whole(op, "backgroundLabelId", -1), number(op, "scoreThreshold"), number(op, "iouThreshold"),
                      whole(op, "topK"), output_rows(op, "keepTopK")};
    if (kind != Batched::kMmdet2trt) {
      rule.sorts_corners = true;
      rule.area_margin = whole(op, "isNormalized", 1) != 0 ? 0 : 1;
      rule.overlap_margin = whole(op, "caffeSemantics", 1) != 0 ? rule.area_margin : 0;
    }
    const Detections found = detect_per_class(op, rule);
    if (op.has("numClasses"))
      op.tracer.require_equal(op.input(1).size(2), {whole(op, "numClasses")}, "needs a score for each of its classes");
    const DType type = op.input(1).type;
    return {found.counts(kind != Batched::kFixed), found.boxes(whole(op, "clipBoxes", 1) != 0), found.scores(type),
            found.labels(type, -1)};
  };
}

Outputs mmdeploy_nms(OpContext& op) {
  const Detections found =
      detect_per_class(op, {whole(op, "background_label_id", -1), number(op, "score_threshold"),
                            number(op, "iou_threshold"), whole(op, "topk", 0), output_rows(op, "keep_topk")});
  return {found.boxes_with_scores(whole(op, "clip_boxes", 0) != 0), found.labels(DType::kI32, -1), found.numbers()};
}

/// EfficientNMS's boxes as corners, after any anchors have been applied.
Value decoded_boxes(OpContext& op) {
  const Value boxes = checked_boxes(op);
  const int64_t is_centred = whole(op, "box_coding", 0);
  if (is_centred != 0 && is_centred != 1) fail("its box_coding is {}, not 0 or 1", is_centred);
  if (op.has_input(2)) {
    const Value& anchors = op.input(2);
    if (anchors.rank() != 3) fail("its anchors have {} axes, not 3", anchors.rank());
    op.tracer.require(either(equal(anchors.shape[0], 1), equal(anchors.shape[0], boxes.shape[0])), Rule::kOther,
                      "needs one set of anchors for all images, or one for each",
                      {anchors.size(0), op.input(0).size(0)});
    op.tracer.require_equal(anchors.size(1), op.input(0).size(1), "needs as many anchors as boxes");
    op.tracer.require_equal(anchors.size(2), {4}, "needs four numbers for each anchor");
  }
  return op.tracer.map(boxes.type, boxes.shape, [&](const Dims& i) {
    BoxNumbers box = box_at(boxes, slice_of(i, 0, 3));
    if (op.has_input(2)) {
      const BoxNumbers anchor = box_at(op.input(2), {i[0] * negate(equal(op.input(2).shape[0], 1)), i[1]});
      if (is_centred != 0) {
        box = {box[0] * anchor[2] + anchor[0], box[1] * anchor[3] + anchor[1], anchor[2] * apply(Op::kExp, {box[2]}),
               anchor[3] * apply(Op::kExp, {box[3]})};
      } else {
        std::ranges::transform(sorted_corners(box), sorted_corners(anchor), box.begin(), std::plus{});
      }
    }
    return cast(choose(i[3], is_centred != 0 ? corners_of(box) : box), compute_type(boxes.type));
  });
}

/// Suppresses among an image's best pairs of a box and a class, all classes at once.
Outputs efficient_nms(OpContext& op) {
  constexpr int64_t kCandidates = 5000;
  Tracer& tracer = op.tracer;
  const Value boxes = decoded_boxes(op);
  const Value& given = op.input(1);
  const Dim images = given.shape[0], classes = given.shape[2], pairs = given.shape[1] * classes;
  const Value scores = tracer.map(compute_type(given.type), given.shape, [&](const Dims& i) {
    return whole(op, "score_activation", 0) != 0 ? apply(Op::kSigmoid, {given.at(i)}) : given.at(i);
  });
  const Value wanted = tracer.map(DType::kBool, scores.shape, [&](const Dims& i) {
    const Expr score = scores.at(i);
    return apply(Op::kAnd, {condition_expr(negate(equal(i[2], whole(op, "background_class", -1)))),
                            apply(Op::kLessEqual, {constant_like(score, number(op, "score_threshold")), score})});
  });
  // Logits, since unlike ones can have the same probability in float32.
  const Selection best = sorted_order(tracer, reshape(tracer, given, {images, 1, pairs}),
                                      reshape(tracer, wanted, {images, 1, pairs}), min(pairs, kCandidates), true);
  const auto pair_of = [&](const Expr& flat) {
    return Detection{flat / dim_expr(classes), apply(Op::kRemainder, {flat, dim_expr(classes)})};
  };

  // It suppresses at the threshold too, which is to say above the number before it.
  const auto iou = static_cast<float>(number(op, "iou_threshold"));
  const int64_t rows = output_rows(op, "max_output_boxes");
  const int64_t most = std::max(rows, std::min(enough_to_keep(rows), kCandidates));
  const SuppressionRule rule{real_expr(iou > 0 ? std::nextafter(iou, 0.0F) : -1), integer_expr(most), most};
  const Dims& shape = best.positions.shape;
  const Selection in_turn{tracer.map(DType::kI64, shape, [](const Dims& i) { return dim_expr(i[2]); }), best.counts};
  const auto corners = [&](const Dims& i) {
    BoxNumbers box;
    for (int64_t side = 0; Expr & value : box)
      value = cast(element_of_pair(boxes, {i[0], 0, 0, side++}, pair_of(best.positions.at(i))), DType::kF32);
    return sorted_corners(box);
  };
  const auto label = [&](const Dims& i) {
    return whole(op, "class_agnostic", 0) != 0 ? integer_expr(0) : pair_of(best.positions.at(i)).label;
  };
  const Selection kept = suppress(tracer, in_turn, rule, shape, corners, label);
  report_counts(op, pairs, best, kept, rows);

  const Detections found(
      tracer, boxes, scores, rows,
      [&](Dim image) {
        return kept.counts.at({image, 0});
      },
      [&](const Dims& i) {
        return pair_of(element_at(best.positions, {i[0], 0, 0}, 2, kept.positions.at({i[0], 0, i[1]})));
      });
  return {found.counts(true), found.boxes(false), found.scores(given.type), found.labels(DType::kI32, 0)};
}

}  // namespace

void add_nms_plugins(Registry& registry) {
  registry["*::BatchedNMS_TRT"] = batched_nms(Batched::kFixed);
  registry["*::BatchedNMSDynamic_TRT"] = batched_nms(Batched::kDynamic);
  registry["*::BatchedNMS_TRT_CUSTOM"] = batched_nms(Batched::kMmdet2trt);
  registry["*::EfficientNMS_TRT"] = efficient_nms;
  registry["*::TRTBatchedNMS"] = mmdeploy_nms;
}

}  // namespace pliant
