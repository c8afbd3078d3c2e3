#include "tasks/segment/convention.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/text.h"
#include "graph/model_data.h"
#include "graph/pruning.h"
#include "models/sam/sam.h"

namespace pliant {
namespace {

constexpr int64_t kPixelsInAnEmbedding = 16;
constexpr int64_t kUsualGrid = 64;
constexpr int64_t kLargestFrame = 8192;
constexpr const char* kLogits = "pliant/logits";
constexpr const char* kScores = "pliant/scores";

std::optional<Port> find_port(const std::vector<Port>& ports, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(ports, name, &Port::name);
    if (found != ports.end()) return *found;
  }
  return std::nullopt;
}

/// With --return-extra-metrics, Meta's script gives the name low_res_masks to a list of numbers.
std::optional<Port> find_logits(const Graph& graph) {
  const std::optional<Port> coarse = find_port(graph.outputs, {"low_res_masks", "pred_masks"});
  return coarse && (!coarse->shape || coarse->shape->size() >= 4) ? coarse : find_port(graph.outputs, {"masks"});
}

/// The graph with the logits and scores as its only outputs, and without the nodes and inputs that only others need.
/// Meta's decoder ends by enlarging its masks to `orig_im_size`, which MaskTracer does with less work.
Graph trimmed(Graph graph, const Port& logits, const Port& scores) {
  constexpr int64_t kOnnxFloat = 1;
  graph.outputs = {{kLogits}, {kScores}};
  graph.nodes.push_back({kLogits, "Cast", "", {logits.name}, {kLogits}, {{"to", kOnnxFloat}}});
  graph.nodes.push_back({kScores, "Cast", "", {scores.name}, {kScores}, {{"to", kOnnxFloat}}});
  const std::unordered_set<std::string> needed = drop_unused_nodes(graph);
  std::erase_if(graph.inputs, [&](const Port& port) { return !needed.contains(port.name); });
  return graph;
}

int frame_of(const ModelData& model, const Convention& convention) {
  int64_t frame = kPixelsInAnEmbedding * declared_size(convention.features[0], 3).value_or(kUsualGrid);
  if (const auto asset = model.assets.find(sam::kFrameAsset); asset != model.assets.end()) {
    std::from_chars(asset->second.data(), asset->second.data() + asset->second.size(), frame);
  } else if (convention.picks_masks && model.graphs.size() > 1) {  // an engine file from before that asset
    frame = declared_size(model.graph("encoder").inputs.at(0), 3).value_or(frame);
  }
  if (frame < 1 || frame > kLargestFrame) {
    fail("expected {} to work on a square of 1 to {} pixels, but found {}", model.source, kLargestFrame, frame);
  }
  return static_cast<int>(frame);
}

std::string exporter_of(const Graph& graph, const Convention& convention) {
  if (convention.picks_masks) return "a checkpoint";
  if (convention.counts_pictures) return "optimum";
  if (convention.stretches) return "samexporter, for SAM 2";
  if (find_port(graph.inputs, {"orig_im_size"})) return "Meta's script or samexporter";
  return convention.mask ? "NanoSAM" : "EfficientViT";
}

}  // namespace

std::optional<int64_t> declared_size(const Port& port, size_t axis) {
  return port.shape && axis < port.shape->size() ? (*port.shape)[axis].size : std::nullopt;
}

std::string describe_ports(const std::vector<Port>& ports) {
  std::vector<std::string> parts;
  for (const Port& port : ports) {
    std::vector<std::string> sizes;
    for (const DeclaredAxis& axis : port.shape.value_or(std::vector<DeclaredAxis>{})) {
      sizes.push_back(axis.size ? std::to_string(*axis.size) : "?");
    }
    parts.push_back(fmt::format("'{}'{}", port.name, sizes.empty() ? "" : " (" + join(sizes, "x") + ")"));
  }
  return parts.empty() ? "nothing" : join(parts, ", ");
}

TrimmedDecoder trim_decoder(const Model& model, const Graph& graph) {
  const ModelData& data = *model.data();
  const std::optional<Port> points = find_port(graph.inputs, {"point_coords", "input_points"});
  const std::optional<Port> labels = find_port(graph.inputs, {"point_labels", "input_labels"});
  const std::optional<Port> embeddings = find_port(graph.inputs, {"image_embeddings", "image_embed"});
  if (!points || !labels || !embeddings) {
    fail(
        "{} is not a Segment Anything decoder: expected the inputs 'image_embeddings', 'point_coords' and "
        "'point_labels' (or optimum's or SAM 2's names for them), but found {}",
        data.source, describe_ports(graph.inputs));
  }
  const std::optional<Port> logits = find_logits(graph);
  const std::optional<Port> scores = find_port(graph.outputs, {"iou_predictions", "iou_scores"});
  if (!logits || !scores) {
    fail(
        "{} is not a Segment Anything decoder: expected the outputs 'low_res_masks', 'masks' or 'pred_masks', and "
        "'iou_predictions' or 'iou_scores', but found {}",
        data.source, describe_ports(graph.outputs));
  }

  Graph slim = trimmed(graph, *logits, *scores);
  Convention convention{
      .features = {*embeddings}, .points = *points, .labels = *labels, .logits = kLogits, .scores = kScores};
  for (const Port& port : slim.inputs) {
    if (port.name == "mask_input") {
      convention.mask = port;
    } else if (port.name == "has_mask_input") {
      convention.has_mask = port;
    } else if (port.name == "orig_im_size") {
      convention.result_size = port;
    } else if (port.name == "mask_indices") {
      convention.picks_masks = true;
    } else if (port.name == "image_positional_embeddings" || port.name.starts_with("high_res_feats_")) {
      convention.features.push_back(port);
    } else if (port.name != points->name && port.name != labels->name && port.name != embeddings->name) {
      fail("the decoder in {} has the input {}, which no known export of Segment Anything has", data.source,
           describe_ports({port}));
    }
  }
  convention.counts_pictures = points->name == "input_points";
  convention.stretches = find_port(slim.inputs, {"high_res_feats_0"}).has_value();
  convention.adds_padding_point = convention.counts_pictures || convention.stretches;
  convention.takes_boxes = !convention.counts_pictures;
  convention.frame = frame_of(data, convention);
  convention.exporter = exporter_of(graph, convention);
  ModelData own{.source = data.source, .graphs = {std::move(slim)}, .verify_weights = data.verify_weights};
  return {Model(std::make_shared<ModelData>(std::move(own))), std::move(convention)};
}

}  // namespace pliant
