#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pliant/box.h"
#include "pliant/engine.h"
#include "pliant/model.h"
#include "pliant/picture.h"

namespace pliant {

/// One object in a picture.
struct Detection {
  /// In the picture's own pixels, and clipped to it.
  Box box;
  float score = 0;
  /// The class, counted as the model counts it.
  int class_id = 0;
  /// The class's name, or its number if it has none.
  std::string label;
  bool operator==(const Detection&) const = default;
};

/// What is left out takes the default of the model's own family.
struct DetectOptions {
  static constexpr int kLargestSize = 16'384;

  /// Objects that score no more than this are dropped.
  std::optional<float> threshold;
  /// Of two objects of one class that overlap by more than this IoU, the weaker is dropped.
  std::optional<float> iou;
  /// At most this many objects, the best ones.
  std::optional<int> max_objects;
  /// The side of the square that the picture is fitted into, where the model takes several sizes.
  /// 0 keeps the picture's own size.
  std::optional<int> size;
};

/// Finds objects' boxes with DETR, YOLOv3 or an ONNX detector, whose family is told from its inputs and outputs.
/// Copies share their state, and may be used from several threads.
class Detector {
 public:
  static constexpr const char* kDefaultModel = "facebook/detr-resnet-50";

  /// `labels`, if given, name the classes in place of the model's own names. Throws if the model is not a detector.
  explicit Detector(const Model& model, const EngineOptions& options = {}, std::vector<std::string> labels = {});

  /// The objects, best first. The picture is resized as the model expects, and padded to a shape that it accepts.
  std::vector<Detection> detect(const Picture& picture, const DetectOptions& options = {}) const;

  /// The names of the classes, by `Detection::class_id`. Empty if the model has none and none were given.
  const std::vector<std::string>& labels() const;
  /// The family that the model was taken for, such as "DETR" or "YOLOv8".
  const std::string& family() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// `Model::load` for a detector's weights or ONNX file with its config: darknet's .cfg, or mmdetection's .py or .json.
/// `config` may be empty.
Model load_with_config(const std::string& source, const std::string& config);

/// Class names from a file: one to a line, a JSON list, or a data set's YAML file with `names`.
/// "coco" gives COCO's 80 names, and "coco91" the same by their category ids.
std::vector<std::string> read_labels(const std::string& path);

/// The model with these class names, which `Model::save` keeps. Throws unless it is a detector of that many classes.
Model with_labels(const Model& model, const std::vector<std::string>& labels);

}  // namespace pliant
