#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "models/detector_files.h"
#include "pliant/detect.h"
#include "tasks/detect/family.h"
#include "tasks/detect/labels.h"

namespace pliant {
namespace {

/// A built-in YOLOv3 is run up to its suppression, so that each call may choose its own limits.
Model model_to_run(const Model& model) {
  const ModelData& data = *model.data();
  const bool is_yolo = data.assets.contains("family") && data.assets.at("family") == yolo::kFamily;
  std::optional<Graph> cut = is_yolo && !data.graphs.empty() ? yolo::without_suppression(data.graphs[0]) : std::nullopt;
  if (!cut) return model;
  auto changed = std::make_shared<ModelData>(data);
  changed->graphs = {std::move(*cut)};
  return Model(std::move(changed));
}

/// A name for each class. Names that the caller gave must be as many as the classes.
std::vector<std::string> fitted_labels(std::vector<std::string> labels, bool given, std::optional<int64_t> classes,
                                       const std::string& source) {
  if (given && classes && std::ssize(labels) == *classes + 1 && labels[0].empty()) {
    log(LogLevel::kWarning, "the names count from 1, and the {} classes of {} from 0: '{}' is taken for class 0",
        *classes, source, labels[1]);
    labels.erase(labels.begin());
  }
  if (classes && !labels.empty() && std::ssize(labels) != *classes) {
    if (given && std::ranges::count(labels, "") > 0) {
      fail("{} has {} classes, numbered 0 to {}, but the names' numbers end at {}", source, *classes, *classes - 1,
           labels.size() - 1);
    }
    if (given) fail("{} has {} classes, but {} names were given", source, *classes, labels.size());
    log(LogLevel::kWarning, "{} has {} classes but comes with {} names, which are not used; --labels gives others",
        source, *classes, labels.size());
    labels.clear();
  }
  if (classes && labels.empty()) labels = detect::coco_labels(*classes);
  if (classes) labels.resize(*classes);
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i].empty()) labels[i] = std::to_string(i);
  }
  return labels;
}

void check(const DetectOptions& options) {
  const auto is_fraction = [](std::optional<float> value) { return !value || (*value >= 0 && *value <= 1); };
  if (!is_fraction(options.threshold)) fail("the threshold must be from 0 to 1, not {}", *options.threshold);
  if (!is_fraction(options.iou)) fail("the IoU must be from 0 to 1, not {}", *options.iou);
  if (options.max_objects.value_or(1) < 1) fail("max_objects must be at least 1, not {}", *options.max_objects);
  if (options.size && (*options.size < 0 || *options.size > DetectOptions::kLargestSize)) {
    fail("the size must be from 0 to {}, not {}", DetectOptions::kLargestSize, *options.size);
  }
}

Box in_picture(const Box& box, const Placement& placement, const Picture& picture) {
  const auto back = [](float position, int offset, int resized, int original) {
    const float scale = static_cast<float>(original) / static_cast<float>(resized);
    return std::clamp((position - static_cast<float>(offset)) * scale, 0.0F, static_cast<float>(original));
  };
  const auto x = [&](float position) { return back(position, placement.left, placement.width, picture.width()); };
  const auto y = [&](float position) { return back(position, placement.top, placement.height, picture.height()); };
  return {x(box.x1), y(box.y1), x(box.x2), y(box.y2)};
}

}  // namespace

struct Detector::State {
  detect::Inputs inputs;
  detect::Family family;
  std::vector<std::string> labels;
  Engine engine;
  PictureFeed feed;

  Tensor pixels(const Picture& picture, const Placement& placement) const {
    if (inputs.batch() == 1) return feed(picture, placement);
    return feed(std::vector(inputs.batch(), picture), std::vector(inputs.batch(), placement));
  }
};

Detector::Detector(const Model& model, const EngineOptions& options, std::vector<std::string> labels) {
  const Model runnable = model_to_run(model);
  const ModelData& data = *runnable.data();
  const detect::Inputs inputs(runnable);
  const bool given = !labels.empty();
  if (!given) labels = detect::own_labels(data);
  detect::Family family = detect::family_of(data, inputs, labels.size());
  labels = fitted_labels(std::move(labels), given, family.classes, data.source);
  log(LogLevel::kInfo, "{} is a detector of the family {}, with {} class names", data.source, family.name,
      labels.size());

  FeedRecipe recipe = family.preparation.feed;
  recipe.channels_last = inputs.channels_last();
  recipe.type = inputs.picture().type;
  if (recipe.type == DType::kU8) recipe.normalisation = Normalisation::scaling(1);  // the graph does that
  const Engine engine(runnable, options);
  state_ = std::make_shared<const State>(
      State{inputs, std::move(family), std::move(labels), engine, PictureFeed(engine, recipe)});
}

std::vector<Detection> Detector::detect(const Picture& picture, const DetectOptions& options) const {
  check(options);
  const detect::Family& family = state_->family;
  const Placement placement =
      detect::place({picture.width(), picture.height()}, family.preparation, state_->inputs, options.size);
  const detect::Size canvas{placement.canvas_width, placement.canvas_height};
  log(LogLevel::kInfo, "a picture of {}x{} is resized to {}x{} and padded to {}x{}", picture.width(), picture.height(),
      placement.width, placement.height, canvas.width, canvas.height);
  const Tensors outputs = state_->engine.run(state_->inputs.tensors(state_->pixels(picture, placement), canvas));

  detect::Candidates candidates(options.threshold.value_or(family.threshold), family.name);
  family.decode(outputs, canvas, candidates);
  candidates.check_in_pixels(canvas);
  const int64_t most = options.max_objects ? *options.max_objects : family.max_objects;
  std::vector<Detection> objects =
      std::move(candidates).best(options.iou ? options.iou : family.iou, family.across_classes, most);
  for (Detection& object : objects) {
    object.box = in_picture(object.box, placement, picture);
    const bool is_named = object.class_id < std::ssize(state_->labels);
    object.label = is_named ? state_->labels[object.class_id] : std::to_string(object.class_id);
  }
  // What lay wholly in the padding has nothing left.
  std::erase_if(objects, [](const Detection& object) {
    return !(object.box.x1 < object.box.x2 && object.box.y1 < object.box.y2);
  });
  return objects;
}

const std::vector<std::string>& Detector::labels() const { return state_->labels; }

const std::string& Detector::family() const { return state_->family.name; }

Model with_labels(const Model& model, const std::vector<std::string>& labels) {
  const Model runnable = model_to_run(model);
  const detect::Family family = detect::family_of(*runnable.data(), detect::Inputs(runnable), labels.size());
  auto named = std::make_shared<ModelData>(*model.data());
  named->assets[kLabelsAsset] = detect::labels_text(fitted_labels(labels, true, family.classes, named->source));
  return Model(std::move(named));
}

}  // namespace pliant
