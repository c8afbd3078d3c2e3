#include "tasks/detect/unfollowed.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "formats/config.h"

namespace pliant::detect {
namespace {

using nlohmann::json;

/// For each part of a config, its settings that are followed or leave the boxes alone (null), and those that do no harm
/// at one value. Any other setting is unknown, and may matter.
constexpr const char* kHarmless = R"({
  "LoadImageFromFile": {"type": null, "to_float32": null, "imdecode_backend": null, "ignore_empty": null,
                        "color_type": "color", "channel_order": "bgr"},
  "MultiScaleFlipAug": {"type": null, "img_scale": null, "flip_direction": null, "flip": false, "scale_factor": 1},
  "Resize": {"type": null, "img_scale": null, "scale": null, "size": null, "keep_ratio": null, "interpolation": null,
             "backend": null, "multiscale_mode": null, "override": null, "clip_object_border": null,
             "bbox_clip_border": null, "scale_factor": 1},
  "RandomFlip": {"type": null, "flip_ratio": null, "direction": null, "prob": 0},
  "Normalize": {"type": null, "mean": null, "std": null, "to_rgb": null},
  "Pad": {"type": null, "size": null, "size_divisor": null, "pad_to_square": null, "pad_val": null,
          "padding_mode": "constant"},
  "data_preprocessor": {"type": null, "mean": null, "std": null, "bgr_to_rgb": null, "rgb_to_bgr": null,
                        "pad_size_divisor": null, "pad_value": null, "pad_mask": null, "mask_pad_value": null,
                        "pad_seg": null, "seg_pad_value": null, "boxtype2tensor": null, "non_blocking": null},
  "test_cfg": {"nms_pre": null, "score_thr": null, "conf_thr": null, "max_per_img": null, "nms": null,
               "min_bbox_size": 0},
  "nms": {"iou_threshold": null, "iou_thr": null, "class_agnostic": null, "split_thr": null, "type": "nms",
          "offset": 0, "score_threshold": 0, "max_num": -1}})";

/// Null if there is no such member.
json member(const json& object, const std::string& key) {
  return object.is_object() ? object.value(key, json()) : json();
}

void warn_of(const std::string& part, const json& settings) {
  const json harmless = member(json::parse(kHarmless), part);
  if (harmless.is_null() || !settings.is_object()) return;
  for (const auto& [key, value] : settings.items()) {
    if (value.is_null() || key.starts_with('_')) continue;
    if (harmless.contains(key) && (harmless[key].is_null() || harmless[key] == value)) continue;
    log(LogLevel::kWarning,
        "the config's {} has {}={:.60}, which is not followed: answers may differ from mmdetection's", part, key,
        value.dump(-1, ' ', /*ensure_ascii=*/true));
  }
}

}  // namespace

void warn_of_unfollowed_preparation(const std::string& config) {
  const json root = parse_json_object(config, "the config");
  for (const json& step : member(root, "pipeline")) {
    const json type = member(step, "type");
    const std::string name = type.is_string() ? type.get<std::string>() : "";
    warn_of(name.substr(name.rfind('.') + 1), step);
  }
  warn_of("data_preprocessor", member(member(root, "model"), "data_preprocessor"));
}

void warn_of_unfollowed_selection(const std::string& config) {
  const json test = member(member(parse_json_object(config, "the config"), "model"), "test_cfg");
  warn_of("test_cfg", test);
  warn_of("nms", member(test, "nms"));
}

}  // namespace pliant::detect
