#include "models/families.h"

#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "models/blip/blip.h"
#include "models/detr/detr.h"
#include "models/sam/sam.h"
#include "models/yolo/yolo.h"

namespace pliant {
namespace {

struct Family {
  /// As in config.json.
  std::string_view model_type;
  /// For messages.
  std::string_view title;
  /// Knows a checkpoint that has no config.json by its weights' names. Null for a family that needs one.
  bool (*recognises)(const Tensors&);
  /// It may add to the checkpoint's assets.
  std::vector<Graph> (*build)(Checkpoint&);
};

constexpr Family kFamilies[] = {
    {.model_type = "blip", .title = "BLIP", .build = [](Checkpoint& c) { return blip::build(c); }},
    {.model_type = "sam",
     .title = "SAM, SlimSAM, EfficientViT-SAM",
     .recognises = sam::recognises,
     .build = sam::build_graphs},
    {.model_type = "detr",
     .title = "DETR",
     .recognises = nullptr,
     .build = [](Checkpoint& c) { return std::vector{detr::build(c)}; }},
    {.model_type = yolo::kFamily,
     .title = "mmdetection's YOLOv3",
     .recognises = yolo::is_from_mmdetection,
     .build = [](Checkpoint& c) { return std::vector{yolo::build_from_mmdetection(c)}; }},
};

const Family& family_of(const Config& config) {
  const std::string type = config.text("model_type", "");
  std::vector<std::string> known;
  for (const Family& family : kFamilies) {
    if (family.model_type == type) return family;
    known.emplace_back(family.model_type);
  }
  fail("{} {}, and pliant builds only {} from a checkpoint; export other models to ONNX", config.name(),
       type.empty() ? "has no 'model_type'" : fmt::format("describes a '{}' model", type), quoted_list(known));
}

/// The first parts of the weights' names, which say most about a model.
std::string outline_of(const Tensors& weights) {
  constexpr size_t kMostParts = 6;
  std::set<std::string> parts;
  for (const auto& [name, tensor] : weights) {
    if (parts.size() < kMostParts) parts.insert(name.substr(0, std::min<size_t>(name.find('.'), 40)));
  }
  return quoted_list({parts.begin(), parts.end()});
}

const Family& family_of(const Tensors& weights) {
  std::vector<std::string> alone;
  for (const Family& family : kFamilies) {
    if (family.recognises == nullptr) continue;
    if (family.recognises(weights)) return family;
    alone.emplace_back(family.title);
  }
  fail(
      "expected the weights of {}, but found {} weights of another architecture, under names such as {}. A model from "
      "transformers needs its config.json beside it; export other models to ONNX",
      join(alone, " or "), weights.size(), outline_of(weights));
}

}  // namespace

void check_family(const Config& config) { family_of(config); }

std::vector<Graph> build_graphs(Checkpoint& checkpoint) {
  const Family& family =
      checkpoint.config.has("model_type") ? family_of(checkpoint.config) : family_of(checkpoint.weights);
  checkpoint.assets["family"] = family.model_type;
  return family.build(checkpoint);
}

}  // namespace pliant
