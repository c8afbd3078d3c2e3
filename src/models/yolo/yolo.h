#pragma once

#include <array>
#include <optional>

#include "formats/darknet.h"
#include "models/feature_map.h"
#include "models/layers.h"

// YOLOv3 (Redmon and Farhadi, 2018), with the outputs that mmdet2trt gives its engines:
//   input [batch, 3, height, width] -> num_detections [batch, 1] (int32), boxes [batch, kept, 4], scores [batch, kept]
//   and classes [batch, kept]. Boxes are x1, y1, x2, y2 in the input's pixels. Spare rows have the class -1.
namespace pliant::yolo {

inline constexpr const char* kFamily = "yolov3";

/// The width and height of each of a level's anchor boxes, in the input's pixels.
using Anchors = std::vector<std::array<float, 2>>;

/// A map whose channels run anchor by anchor: x, y, width, height, objectness, then the classes.
struct Level {
  FeatureMap map;
  Anchors anchors;
  /// How many cells wide the range of a centre is. Later darknet models let it pass the cell's edges.
  float reach = 1;
};

/// Which boxes become detections. The defaults are mmdetection's.
struct Selection {
  float least_objectness = 0.005F;
  /// How many boxes are weighed, those of the highest objectness. 0 weighs all.
  int64_t candidates = 1000;
  /// Held against a class's own score, before the objectness multiplies it.
  float class_threshold = 0.05F;
  float iou = 0.45F;
  int64_t kept = 100;
  /// A box is dropped for a better one of any class.
  bool across_classes = false;
};

/// COCO's anchors for YOLOv3 (three levels) or YOLOv3-tiny (two), the coarsest level first.
std::vector<Anchors> stock_anchors(size_t levels);

/// Repeats each cell `factor` times along both axes.
FeatureMap enlarged(Layers& net, const FeatureMap& x, int64_t factor);

/// Ends a graph with decoding, suppression and the four outputs.
void add_detections(Layers& net, const std::vector<Level>& levels, int64_t classes, const Selection& selection);

/// A graph that `add_detections` ended, cut before its suppression. Its outputs are candidate_boxes
/// [batch, candidates, 1, 4] and candidate_scores [batch, candidates, classes]. Nothing for any other graph.
std::optional<Graph> without_suppression(const Graph& graph);

/// From a darknet .cfg file and the numbers of its .weights file, which `weights_name` names in messages.
Graph build_from_darknet(const std::vector<darknet::Section>& sections, const Tensor& numbers,
                         const std::string& weights_name);
/// The anchors that a [yolo] section picks.
Anchors anchors_of(const darknet::Section& section);

/// From the weights of mmdetection's YOLOV3. The settings come from the config among the assets, or else from the one
/// that training saved in the checkpoint. That and the class names are added to the assets.
Graph build_from_mmdetection(Checkpoint& checkpoint);
/// These two read what mmcv::read_inference_config gives. There are no anchors if it names none.
std::vector<Anchors> anchors_in(const std::string& mmdetection_config);
Selection selection_in(const Config& mmdetection_config);
bool is_from_mmdetection(const Tensors& weights);

}  // namespace pliant::yolo
