#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "formats/mmcv/config_file.h"
#include "models/detector_files.h"
#include "models/yolo/yolo.h"

namespace pliant::yolo {
namespace {

using nlohmann::json;
using Value = Layers::Value;

constexpr const char* kFirstHead = "bbox_head.convs_pred.0.weight";

/// The published models' settings, where they differ from the defaults of the code below.
constexpr const char* kStockConfig = R"({
  "model": {"type": "YOLOV3", "data_preprocessor": {"std": [255, 255, 255], "bgr_to_rgb": true, "pad_size_divisor": 32}},
  "pipeline": {"0": {"type": "Resize", "scale": [608, 608], "keep_ratio": true}}})";

void expect_type(const Config& config, const std::string& part, const std::string& wanted) {
  const std::string found = config.text(part + ".type", wanted);
  if (found != wanted && found != "mmdet." + wanted) {
    fail(
        "expected mmdetection's YOLOv3, with {}.type '{}', but the config has '{}'. Export other detectors to ONNX "
        "with mmdeploy, and give pliant the end2end.onnx that it writes:\n"
        "  python tools/deploy.py configs/mmdet/detection/detection_onnxruntime_dynamic.py CONFIG CHECKPOINT PICTURE "
        "--dump-info",
        part, wanted, found);
  }
}

/// Darknet-53, the neck and the heads, under mmdetection's names.
class Network {
 public:
  Network(const Checkpoint& checkpoint, const std::string& settings)
      : weights_(checkpoint.weights),
        net_(kFamily, checkpoint),
        config_(settings, "the config"),
        anchors_(anchors_in(settings)) {}

  Graph build() && {
    expect_type(config_, "model", "YOLOV3");
    expect_type(config_, "model.backbone", "Darknet");
    expect_type(config_, "model.neck", "YOLOV3Neck");
    expect_type(config_, "model.bbox_head", "YOLOV3Head");
    expect_type(config_, "model.test_cfg.nms", "nms");
    for (const char* name : {"backbone.conv1.conv.weight", "neck.detect1.conv1.conv.weight", kFirstHead}) {
      if (net_.has(name)) continue;
      fail(
          "expected the weights of mmdetection's YOLOv3 on Darknet, with '{}', but found {} weights of another "
          "architecture, such as '{}'",
          name, weights_.size(), weights_.empty() ? "" : weights_.rbegin()->first);
    }
    const Value pixels = net_.input("input", DType::kF32, {"batch", 3, "height", "width"});
    const std::vector<Level> levels = heads(neck(backbone({pixels, 3})));
    add_detections(net_, levels, classes_of(levels), selection_in(config_));
    return std::move(net_).finish();
  }

 private:
  bool has_unit(const std::string& layer) const { return net_.has(layer + ".conv.weight"); }

  /// A convolution, its batch norm unless that was fused into it, and the activation.
  FeatureMap unit(const FeatureMap& x, const std::string& layer, int64_t stride = 1) {
    const std::string part = "model." + layer.substr(0, layer.find('.'));
    const int64_t filters = net_.filters_of(layer + ".conv");
    Value y = net_.convolution(x.value, layer + ".conv", x.channels, {.stride = stride});
    if (net_.has(layer + ".bn.weight") || !net_.has(layer + ".conv.bias")) {
      y = net_.batch_norm(y, layer + ".bn", filters, config_.real(part + ".norm_cfg.eps", 1e-5));
    }
    expect_type(config_, part + ".act_cfg", "LeakyReLU");
    const double slope = config_.real(part + ".act_cfg.negative_slope", config_.has(part + ".act_cfg") ? 0.01 : 0.1);
    return {net_.op("LeakyRelu", {y}, {{"alpha", static_cast<float>(slope)}}), filters, x.stride * stride};
  }

  /// The stem's map, then each stage's.
  std::vector<FeatureMap> backbone(const FeatureMap& pixels) {
    constexpr size_t kMostStages = 16;
    std::vector<FeatureMap> maps{unit(pixels, "backbone.conv1")};
    const auto stage = [&] { return fmt::format("backbone.conv_res_block{}", maps.size()); };
    while (has_unit(stage() + ".conv") && maps.size() <= kMostStages) {
      FeatureMap x = unit(maps.back(), stage() + ".conv", 2);
      for (int i = 0; has_unit(fmt::format("{}.res{}.conv1", stage(), i)); ++i) {
        const std::string block = fmt::format("{}.res{}", stage(), i);
        const FeatureMap y = unit(unit(x, block + ".conv1"), block + ".conv2");
        net_.enter(block);
        x.value = net_.add(y.value, x.value);
      }
      maps.push_back(x);
    }
    return maps;
  }

  /// One map for each level, the coarsest first.
  std::vector<FeatureMap> neck(std::vector<FeatureMap> stages) {
    std::vector<FeatureMap> maps;
    const auto block = [&] { return fmt::format("neck.detect{}", maps.size() + 1); };
    for (; has_unit(block() + ".conv1") && !stages.empty(); stages.pop_back()) {
      FeatureMap x = stages.back();
      if (!maps.empty()) {
        const FeatureMap lateral = unit(maps.back(), fmt::format("neck.conv{}", maps.size()));
        net_.enter("neck");
        x = {net_.concat({enlarged(net_, lateral, 2).value, x.value}, 1), lateral.channels + x.channels, x.stride};
      }
      for (int i = 1; i <= 5; ++i) x = unit(x, fmt::format("{}.conv{}", block(), i));
      maps.push_back(x);
    }
    return maps;
  }

  std::vector<Level> heads(const std::vector<FeatureMap>& maps) {
    const std::vector<Anchors> anchors = anchors_.empty() ? stock_anchors(3) : anchors_;
    if (anchors.size() != maps.size()) {
      fail("the config has anchors for {} levels, but the weights have {} levels", anchors.size(), maps.size());
    }
    const std::vector<double> strides = config_.reals("model.bbox_head.featmap_strides", {});
    std::vector<Level> levels;
    for (size_t i = 0; i < maps.size(); ++i) {
      if (i < strides.size() && strides[i] != static_cast<double>(maps[i].stride)) {
        fail("the config gives level {} a stride of {}, but the weights give it {}", i, strides[i], maps[i].stride);
      }
      const FeatureMap x = unit(maps[i], fmt::format("bbox_head.convs_bridge.{}", i));
      const std::string layer = fmt::format("bbox_head.convs_pred.{}", i);
      levels.push_back(
          {FeatureMap{net_.convolution(x.value, layer, x.channels), net_.filters_of(layer), x.stride}, anchors[i]});
    }
    return levels;
  }

  /// The weights decide. People often keep COCO's 80 in a config after training with other classes.
  int64_t classes_of(const std::vector<Level>& levels) const {
    const int64_t classes = levels[0].map.channels / static_cast<int64_t>(levels[0].anchors.size()) - 5;
    for (size_t i = 0; i < levels.size(); ++i) {
      const auto anchors = static_cast<int64_t>(levels[i].anchors.size());
      if (classes < 1 || levels[i].map.channels != anchors * (5 + classes)) {
        fail("with the config's {} anchors, 'bbox_head.convs_pred.{}' must have {} x (5 + classes) filters, but has {}",
             anchors, i, anchors, levels[i].map.channels);
      }
    }
    const int64_t stated = config_.integer("model.bbox_head.num_classes", classes, 0, INT32_MAX);
    if (stated != classes) {
      log(LogLevel::kWarning, "the config says num_classes={}, but the weights have {}, which is used", stated,
          classes);
    }
    return classes;
  }

  const Tensors& weights_;
  Layers net_;
  Config config_;
  std::vector<Anchors> anchors_;
};

std::string saved_config(const Config& extras) {
  for (const char* key : {"meta.cfg", "meta.config"}) {
    const std::string text = extras.is_section(key) ? "" : extras.text(key, "");
    if (!text.empty()) return mmcv::parse_inference_config(text, "the config inside the checkpoint");
  }
  log(LogLevel::kWarning,
      "the checkpoint holds no config, so COCO's anchors and 608 pixels are taken; --config gives others");
  return kStockConfig;
}

}  // namespace

std::vector<Anchors> anchors_in(const std::string& mmdetection_config) {
  const json config = parse_json_object(mmdetection_config, "the config");
  const json::json_pointer sizes("/model/bbox_head/anchor_generator/base_sizes");
  if (!config.contains(sizes)) return {};
  const auto is_pair = [](const json& anchor) {
    return anchor.is_array() && anchor.size() == 2 && anchor[0].is_number() && anchor[1].is_number();
  };
  std::vector<Anchors> levels;
  for (const json& level : config[sizes]) {
    if (!level.is_array() || level.empty() || !std::ranges::all_of(level, is_pair)) {
      fail("'base_sizes' must hold a list of (width, height) for each level, but has {:.60}", level.dump());
    }
    levels.emplace_back();
    for (const json& anchor : level) levels.back().push_back({anchor[0].get<float>(), anchor[1].get<float>()});
  }
  return levels;
}

Selection selection_in(const Config& mmdetection_config) {
  constexpr int64_t kMostBoxes = 1 << 20;
  const std::optional<Config> test = mmdetection_config.section("model.test_cfg");
  if (!test) return {};
  const int64_t kept = test->integer("max_per_img", 100, -1, kMostBoxes);
  return {.least_objectness = static_cast<float>(test->real("conf_thr", 0)),
          .candidates = std::max<int64_t>(0, test->integer("nms_pre", 0, -1, kMostBoxes)),
          .class_threshold = static_cast<float>(test->real("score_thr", 0)),
          .iou = static_cast<float>(test->real("nms.iou_threshold", test->real("nms.iou_thr", 0.45))),
          .kept = kept > 0 ? kept : 1000,
          .across_classes = test->flag("nms.class_agnostic", false)};
}

bool is_from_mmdetection(const Tensors& weights) { return weights.contains(kFirstHead); }

Graph build_from_mmdetection(Checkpoint& checkpoint) {
  if (!checkpoint.assets.contains(kMmdetectionAsset))
    checkpoint.assets[kMmdetectionAsset] = saved_config(checkpoint.extras);
  for (const char* key : {"meta.CLASSES", "meta.dataset_meta.CLASSES", "meta.dataset_meta.classes"}) {
    if (!checkpoint.extras.has(key)) continue;
    const json names = checkpoint.extras.text_list(key);
    checkpoint.assets[kLabelsAsset] = names.dump();
  }
  return Network(checkpoint, checkpoint.assets[kMmdetectionAsset]).build();
}

}  // namespace pliant::yolo
