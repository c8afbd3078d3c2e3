#include <fmt/core.h>

#include <algorithm>

#include "models/yolo/yolo.h"

namespace pliant::yolo {
namespace {

using Value = Layers::Value;

constexpr const char* kBoxes = "candidate_boxes";
constexpr const char* kScores = "candidate_scores";

/// Over [batch, boxes, ...].
struct Predictions {
  Value corners;
  Value logits;
};

/// [rows, columns, 1, 2]: the x and y of each cell.
Value cells_of(Layers& net, const Value& map) {
  const Value x = net.reshape(net.positions(map, 3), {1, -1, 1, 1});
  const Value y = net.reshape(net.positions(map, 2), {-1, 1, 1, 1});
  return net.add(net.multiply(x, net.constant(Tensor::of<float>({2}, {1, 0}))),
                 net.multiply(y, net.constant(Tensor::of<float>({2}, {0, 1}))));
}

Predictions decode(Layers& net, const Level& level, int64_t classes) {
  const auto count = static_cast<int64_t>(level.anchors.size());
  std::vector<float> half_anchors;
  for (const auto& [width, height] : level.anchors) half_anchors.insert(half_anchors.end(), {width / 2, height / 2});

  const Value rows = net.reshape(net.transpose(level.map.value, {0, 2, 3, 1}), {0, 0, 0, count, 5 + classes});
  Value offset = net.op("Sigmoid", {net.slice(rows, 4, 0, 2)});
  if (level.reach != 1)
    offset = net.add(net.multiply(offset, net.scalar(level.reach)), net.scalar((1 - level.reach) / 2));
  const Value centre =
      net.multiply(net.add(offset, cells_of(net, level.map.value)), net.scalar(static_cast<float>(level.map.stride)));
  const Value half =
      net.multiply(net.op("Exp", {net.slice(rows, 4, 2, 4)}), net.constant(Tensor::of({count, 2}, half_anchors)));
  const Value corners = net.concat({net.op("Sub", {centre, half}), net.add(centre, half)}, 4);
  return {net.reshape(corners, {0, -1, 4}), net.reshape(net.slice(rows, 4, 4, 5 + classes), {0, -1, 1 + classes})};
}

Predictions likeliest(Layers& net, const Predictions& all, int64_t count) {
  const Value objectness = net.gather(all.logits, 2, net.integer(0));
  const Value k = net.op("Min", {net.size(objectness, 1), net.integers({count})});
  const Value chosen = net.op("Unsqueeze", {net.op_with_outputs("TopK", 2, {objectness, k})[1], net.integers({2})});
  const auto pick = [&](const Value& x) { return net.op("GatherND", {x, chosen}, {{"batch_dims", int64_t{1}}}); };
  return {pick(all.corners), pick(all.logits)};
}

/// Objectness times class, or 0 where either is too low.
Value scores_of(Layers& net, const Value& logits, int64_t classes, const Selection& selection) {
  const Value objectness = net.op("Sigmoid", {net.slice(logits, 2, 0, 1)});
  const Value by_class = net.op("Sigmoid", {net.slice(logits, 2, 1, 1 + classes)});
  // Asked this way round, a NaN stays a NaN and is noticed.
  const Value fails = net.op("Or", {net.op("Less", {objectness, net.scalar(selection.least_objectness)}),
                                    net.op("LessOrEqual", {by_class, net.scalar(selection.class_threshold)})});
  return net.op("Where", {fails, net.scalar(0), net.multiply(objectness, by_class)});
}

void suppress_in_each_class(Layers& net, int64_t classes, const Selection& selection) {
  net.add_node({.name = "/select/NMS",
                .op = "BatchedNMS_TRT_CUSTOM",  // mmdet2trt's own
                .inputs = {kBoxes, kScores},
                .outputs = {"num_detections", "boxes", "scores", "classes"},
                .attributes = {{"shareLocation", int64_t{1}},
                               {"backgroundLabelId", int64_t{-1}},
                               {"numClasses", classes},
                               {"topK", int64_t{-1}},
                               {"keepTopK", selection.kept},
                               {"scoreThreshold", 0.0F},
                               {"iouThreshold", selection.iou},
                               {"clipBoxes", int64_t{0}}}});
}

void suppress_across_classes(Layers& net, const Selection& selection) {
  constexpr float kLeastScore = 1e-7F;  // this plugin keeps a score that equals its threshold
  net.add_node({.name = "/select/NMS",
                .op = "EfficientNMS_TRT",
                .inputs = {kBoxes, kScores},
                .outputs = {"num_detections", "boxes", "scores", "kept_classes"},
                .attributes = {{"class_agnostic", int64_t{1}},
                               {"max_output_boxes", selection.kept},
                               {"score_threshold", kLeastScore},
                               {"iou_threshold", selection.iou}}});
  const Value is_object = net.op("Greater", {"scores", net.scalar(0)});
  const Value classes = net.op("CastLike", {"kept_classes", "scores"});
  net.add_node({.op = "Where", .inputs = {is_object, classes, net.scalar(-1)}, .outputs = {"classes"}});
}

}  // namespace

std::vector<Anchors> stock_anchors(size_t levels) {
  if (levels == 2) return {{{81, 82}, {135, 169}, {344, 319}}, {{10, 14}, {23, 27}, {37, 58}}};
  if (levels != 3) return {};
  return {{{116, 90}, {156, 198}, {373, 326}}, {{30, 61}, {62, 45}, {59, 119}}, {{10, 13}, {16, 30}, {33, 23}}};
}

FeatureMap enlarged(Layers& net, const FeatureMap& x, int64_t factor) {
  const auto scale = static_cast<float>(factor);
  const Value y =
      net.op("Resize", {x.value, "", net.constant(Tensor::of<float>({4}, {1, 1, scale, scale}))},
             {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  return {y, x.channels, x.stride / factor};
}

void add_detections(Layers& net, const std::vector<Level>& levels, int64_t classes, const Selection& selection) {
  std::vector<Value> corners;
  std::vector<Value> logits;
  for (const Level& level : levels) {
    net.enter(fmt::format("decode.{}", corners.size()));
    const Predictions predictions = decode(net, level, classes);
    corners.push_back(predictions.corners);
    logits.push_back(predictions.logits);
  }
  net.enter("select");
  Predictions all{net.concat(corners, 1), net.concat(logits, 1)};
  if (selection.candidates > 0) all = likeliest(net, all, selection.candidates);
  net.add_node({.op = "Unsqueeze", .inputs = {all.corners, net.integers({2})}, .outputs = {kBoxes}});
  net.add_node({.op = "Identity", .inputs = {scores_of(net, all.logits, classes, selection)}, .outputs = {kScores}});

  if (selection.across_classes) {
    suppress_across_classes(net, selection);
  } else {
    suppress_in_each_class(net, classes, selection);
  }
  net.output("num_detections", "num_detections", DType::kI32);
  for (const char* name : {"boxes", "scores", "classes"}) net.output(name, name);
}

std::optional<Graph> without_suppression(const Graph& graph) {
  const auto suppression = std::ranges::find(graph.nodes, std::vector<std::string>{kBoxes, kScores}, &Node::inputs);
  if (suppression == graph.nodes.end()) return std::nullopt;
  Graph cut = graph;
  cut.nodes.assign(graph.nodes.begin(), suppression);
  cut.outputs = {{.name = kBoxes}, {.name = kScores}};
  return cut;
}

}  // namespace pliant::yolo
