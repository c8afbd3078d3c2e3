#include "tasks/detect/family.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/rounding.h"
#include "base/text.h"
#include "formats/checkpoint.h"
#include "models/detector_files.h"
#include "tasks/detect/labels.h"
#include "tasks/detect/unfollowed.h"

namespace pliant::detect {
namespace {

/// What most of mmdetection's models have.
constexpr const char* kCommonMmdetectionConfig = R"({"pipeline": {
  "0": {"type": "Resize", "scale": [1333, 800], "keep_ratio": true},
  "1": {"type": "Normalize", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]},
  "2": {"type": "Pad", "size_divisor": 32}}})";
/// The threshold of mmdetection's demo. Its configs have one for measuring accuracy, which lets much noise through.
constexpr float kMmdetectionThreshold = 0.3F;
/// More rows than this are not finished objects or queries.
constexpr int64_t kMostObjects = 1000;

struct Output {
  std::string name;
  DType type;
  PartialShape shape;

  bool is_rows_of(int64_t width) const { return shape.size() >= 2 && shape.back() == width; }
  bool is_known(size_t rank) const {
    return shape.size() == rank && std::count(shape.begin(), shape.end(), std::nullopt) == 0;
  }
  bool is_called(std::string_view word) const { return name.find(word) != std::string::npos; }
};

/// Looks at the outputs' shapes for one canvas. Each rule gives nothing for outputs that are not its family's.
class Recogniser {
 public:
  Recogniser(const ModelData& model, const Inputs& inputs, size_t label_count)
      : model_(model),
        inputs_(inputs),
        labels_(static_cast<int64_t>(label_count)),
        canvas_(inputs.canvas_for({640, 640})) {
    const Verdict verdict = inputs.contract().check(inputs.shapes(canvas_));
    for (const Port& port : model.graphs[0].outputs)
      outputs_.push_back({port.name, port.type, verdict.outputs.at(port.name)});
  }

  Family run() const {
    for (const auto rule :
         {&Recogniser::built_in_yolo, &Recogniser::queries, &Recogniser::counted_objects, &Recogniser::dets_and_labels,
          &Recogniser::three_lists, &Recogniser::ultralytics, &Recogniser::bare_maps}) {
      if (std::optional<Family> family = (this->*rule)()) return std::move(*family);
    }
    std::vector<std::string> found;
    for (const Output& output : outputs_) found.push_back(describe(output.name, output.shape));
    fail(
        "expected the outputs of a detector, but for a picture of {} by {}, {} gives {}. These are known:\n"
        "  DETR, YOLOS, RT-DETR    'logits' NxQxC and 'pred_boxes' NxQx4\n"
        "  RT-DETR, torchvision    boxes, labels and scores\n"
        "  mmdeploy                'dets' NxKx5 and 'labels' NxK\n"
        "  mmdet2trt, NMS plugins  a count, boxes NxKx4, scores NxK and classes NxK\n"
        "  Ultralytics' RT-DETR    NxQx(4 + classes) or NxQx6\n"
        "  YOLOv3                  two or three maps of 3 x (5 + classes) channels\n"
        "  YOLOv5, v8, 26          NxAx(5 + classes), Nx(4 + classes)xA or NxKx6",
        canvas_.width, canvas_.height, model_.source, join(found, ", "));
  }

 private:
  std::string asset(const std::string& name) const {
    return model_.assets.contains(name) ? model_.assets.at(name) : "";
  }
  std::string metadata(const std::string& key) const { return asset(metadata_asset(key)); }
  /// A number or a list of numbers, which Python and JSON write alike.
  std::vector<double> metadata_numbers(const std::string& key) const {
    if (metadata(key).empty()) return {};
    return Config(fmt::format(R"({{"{}": {}}})", key, metadata(key)), "the model's metadata").flat_reals(key);
  }
  Config settings(const std::string& name, const char* fallback = "{}") const {
    return {asset(name).empty() ? fallback : asset(name), name == kMmdetectionAsset ? "the config" : name};
  }
  const Output* find(const std::function<bool(const Output&)>& is_wanted) const {
    const auto found = std::ranges::find_if(outputs_, is_wanted);
    return found != outputs_.end() ? &*found : nullptr;
  }
  const Output* named(std::string_view name) const {
    return find([&](const Output& output) { return output.name == name; });
  }
  std::vector<darknet::Section> darknet_sections() const {
    if (asset(kDarknetAsset).empty()) return {};
    return darknet::parse_config(asset(kDarknetAsset), "the .cfg file");
  }

  /// As darknet's config says, or mmdetection's, or else as its stock YOLOv3 does.
  Family yolo_v3(int64_t classes) const {
    if (const std::vector<darknet::Section> sections = darknet_sections(); !sections.empty()) {
      return {.name = "YOLOv3", .preparation = darknet_preparation(sections[0]), .classes = classes, .iou = 0.45F};
    }
    const Config config = settings(kMmdetectionAsset);
    const yolo::Selection selection = yolo::selection_in(config);
    if (!asset(kMmdetectionAsset).empty()) {
      warn_of_unfollowed_preparation(asset(kMmdetectionAsset));
      warn_of_unfollowed_selection(asset(kMmdetectionAsset));
    }
    const Preparation stock{.sizing = Preparation::kFit, .frame = {608, 608}};
    return {.name = "YOLOv3",
            .preparation = config.has("pipeline") ? mmdetection_preparation(config) : stock,
            .classes = classes,
            .threshold = kMmdetectionThreshold,
            .iou = selection.iou,
            .max_objects = selection.kept,
            .across_classes = selection.across_classes};
  }

  std::optional<Family> built_in_yolo() const {
    if (asset("family") != yolo::kFamily || outputs_.size() != 2) return std::nullopt;
    Family family = yolo_v3(outputs_[1].shape.back().value());
    family.decode = [boxes = outputs_[0].name, scores = outputs_[1].name](const Tensors& outputs, Size,
                                                                          Candidates& found) {
      decode_scored_boxes(outputs.at(boxes), outputs.at(scores), found);
    };
    return family;
  }

  /// DETR has one logit more than it has classes, and RT-DETR has not.
  bool has_spare_logit(int64_t queries, int64_t logits) const {
    const std::string type = settings("config.json").text("model_type", "");
    if (type == "detr" || type == "yolos") return true;
    if (labels_ == logits || labels_ == logits - 1) return labels_ != logits;
    const bool spare = queries != 300;
    log(LogLevel::kWarning, "with {} queries and no config.json beside it, {} is taken for {}; --labels settles it",
        queries, model_.source, spare ? "DETR" : "RT-DETR");
    return spare;
  }

  std::optional<Family> queries() const {
    const Output* logits = named("logits");
    const Output* boxes = named("pred_boxes");
    if (logits == nullptr || boxes == nullptr || !logits->is_known(3)) return std::nullopt;
    if (boxes->shape != PartialShape{logits->shape[0], logits->shape[1], 4}) return std::nullopt;
    const int64_t count = *logits->shape[2];
    const bool spare = count > 1 && has_spare_logit(*logits->shape[1], count);
    return Family{.name = spare ? "DETR" : "RT-DETR",
                  .preparation = transformers_preparation(image_processor_config(model_.assets), !spare),
                  .decode =
                      [spare](const Tensors& outputs, Size canvas, Candidates& found) {
                        (spare ? decode_softmax_queries : decode_sigmoid_queries)(
                            outputs.at("logits"), outputs.at("pred_boxes"), canvas, found);
                      },
                  .classes = spare ? count - 1 : count,
                  .max_objects = *logits->shape[1]};
  }

  Family from_mmdetection(const std::string& name) const {
    if (asset(kMmdetectionAsset).empty()) {
      log(LogLevel::kWarning,
          "{} comes with no config, so pictures get ImageNet's mean and deviation and at most 1333 "
          "by 800 pixels; --config gives the model's own",
          model_.source);
    } else {
      warn_of_unfollowed_preparation(asset(kMmdetectionAsset));
    }
    const Config config = settings(kMmdetectionAsset, kCommonMmdetectionConfig);
    Family family{.name = name, .preparation = mmdetection_preparation(config), .threshold = kMmdetectionThreshold};
    const std::string count = "model.bbox_head.num_classes";
    const std::string two_stage_count = "model.roi_head.bbox_head";
    const std::string key = config.is_section(two_stage_count) ? two_stage_count + ".num_classes" : count;
    if (config.has(key)) family.classes = config.integer(key, 1, 1, INT32_MAX);
    return family;
  }

  Family from_ultralytics(const std::string& name) const {
    const std::vector<double> frame = metadata_numbers("imgsz");
    const std::vector<double> stride = metadata_numbers("stride");
    const auto side = [](double length) {
      return static_cast<int>(std::clamp(length, 1.0, double{DetectOptions::kLargestSize}));
    };
    return {.name = name,
            .preparation = letterbox(frame.empty() ? Size{640, 640} : Size{side(frame.back()), side(frame.front())},
                                     stride.empty() ? 32 : side(std::ranges::max(stride))),
            .threshold = 0.25F,
            .max_objects = 300};
  }

  /// Boxes, scores and classes as three outputs, with a number for each box in the last two. Their types tell those
  /// two apart, or their names, or their order.
  std::optional<std::array<std::string, 3>> lists(const Output* count) const {
    const Output* boxes = find([](const Output& output) { return output.is_rows_of(4) && output.is_called("box"); });
    if (boxes == nullptr)
      boxes = find([](const Output& output) { return output.is_rows_of(4) && is_float(output.type); });
    if (boxes == nullptr || boxes->shape.size() > 3) return std::nullopt;
    std::vector<const Output*> others;
    for (const Output& output : outputs_) {
      if (&output != count && output.shape == PartialShape(boxes->shape.begin(), boxes->shape.end() - 1))
        others.push_back(&output);
    }
    if (others.size() < 2) return std::nullopt;
    if (!is_float(others[0]->type) || others[1]->is_called("score")) std::swap(others[0], others[1]);
    if (!is_float(others[0]->type)) return std::nullopt;
    return std::array{boxes->name, others[0]->name, others[1]->name};
  }

  /// How many objects a tensor of [N, K, width] or [K, width] has for one picture.
  static int64_t rows_of(const Tensor& tensor) { return tensor.shape()[tensor.shape().size() - 2]; }

  static void decode_lists(const Tensors& outputs, const std::array<std::string, 3>& names, int64_t most,
                           Candidates& found) {
    const Tensor& boxes = outputs.at(names[0]);
    decode_objects(std::min(most, rows_of(boxes)), {boxes, 0, 4}, {outputs.at(names[1])}, {outputs.at(names[2])},
                   found);
  }

  std::optional<Family> counted_objects() const {
    const Output* count = find([&](const Output& output) {
      return !is_float(output.type) &&
             (output.shape == PartialShape{inputs_.batch()} || output.shape == PartialShape{inputs_.batch(), 1});
    });
    const auto names = count != nullptr && outputs_.size() >= 4 ? lists(count) : std::nullopt;
    if (!names) return std::nullopt;
    // YOLOv5 and its heirs are exported with the same plugins, and keep their input's name.
    const bool is_yolo = inputs_.picture().name == "images" && asset(kMmdetectionAsset).empty();
    Family family = is_yolo ? from_ultralytics("YOLO with NMS") : from_mmdetection("mmdet2trt");
    family.decode = [names = *names, name = count->name](const Tensors& outputs, Size, Candidates& found) {
      const Tensor counts = outputs.at(name).converted(DType::kI64);
      decode_lists(outputs, names, counts.values<int64_t>()[0], found);
    };
    return family;
  }

  std::optional<Family> dets_and_labels() const {
    const Output* dets = named("dets");
    if (dets == nullptr || named("labels") == nullptr || !dets->is_rows_of(5)) return std::nullopt;
    Family family = from_mmdetection("mmdeploy");
    family.decode = [](const Tensors& outputs, Size, Candidates& found) {
      const Tensor& rows = outputs.at("dets");
      decode_objects(rows_of(rows), {rows, 0, 5}, {rows, 4, 5}, {outputs.at("labels")}, found);
    };
    return family;
  }

  std::optional<Family> three_lists() const {
    const auto names = lists(nullptr);
    if (!names) return std::nullopt;
    Family family{.name = "torchvision"};  // which resizes and normalises by itself
    if (inputs_.takes_size()) family = {.name = "RT-DETR", .preparation = transformers_preparation(Config(), true)};
    family.decode = [names = *names](const Tensors& outputs, Size, Candidates& found) {
      decode_lists(outputs, names, INT64_MAX, found);
    };
    return family;
  }

  /// Whether some two or more neighbouring levels of a pyramid have this many cells.
  bool is_cell_count(int64_t count) const {
    for (int finest = 4; finest <= 16; finest *= 2) {
      int64_t cells = 0;
      for (int stride = finest; stride <= 128; stride *= 2) {
        cells += divide_up(canvas_.width, stride) * divide_up(canvas_.height, stride);
        if (cells == count && stride > finest) return true;
      }
    }
    return false;
  }

  /// RT-DETR picks its queries, and then samples the maps around them. A YOLO that picks does so last.
  bool samples_around_queries() const {
    const std::vector<Node>& nodes = model_.graphs[0].nodes;
    const auto picking = std::ranges::find(nodes, "TopK", &Node::op);
    return std::ranges::find(picking, nodes.end(), "GridSample", &Node::op) != nodes.end();
  }

  /// For one output whose rows are not the cells of a pyramid.
  bool has_rt_detr_head(int64_t rows, int64_t columns) const {
    if (!metadata("head").empty()) return metadata("head") == "RTDETRDecoder";
    if (samples_around_queries()) return true;
    if (rows > kMostObjects || columns == 6) return false;
    return labels_ == columns - 4 || (rows > columns && (labels_ == 0 || labels_ != columns - 5));
  }

  Family ultralytics_rt_detr(const std::string& output, int64_t columns) const {
    Family family = from_ultralytics("RT-DETR from Ultralytics");
    family.preparation = {.sizing = Preparation::kStretch, .frame = family.preparation.frame};
    if (columns != 6) family.classes = columns - 4;
    family.decode = [output](const Tensors& outputs, Size canvas, Candidates& found) {
      decode_joined_queries(outputs.at(output), canvas, found);
    };
    return family;
  }

  std::optional<Family> ultralytics() const {
    const Output* output =
        named("output0") != nullptr ? named("output0") : find([](const Output& o) { return o.shape.size() == 3; });
    if (output == nullptr || !output->is_known(3)) return std::nullopt;
    if (metadata("task") == "obb")
      fail("expected upright boxes, but {} is a model for turned ones (task 'obb')", model_.source);
    const int64_t rows = *output->shape[1];
    const int64_t columns = *output->shape[2];
    // A segmenter adds a coefficient for each of its prototype masks, and a pose model its key points.
    const Output* prototypes = find([](const Output& other) { return other.is_known(4); });
    int64_t extras = prototypes != nullptr ? *prototypes->shape[1] : 0;
    if (const std::vector<double> points = metadata_numbers("kpt_shape"); points.size() == 2) {
      extras += static_cast<int64_t>(std::clamp(points[0] * points[1], 0.0, 1e9));
    }
    const bool says_finished =
        metadata("end2end") == "True" || metadata("args").find("'nms': True") != std::string::npos;
    const bool has_its_names = output->name.starts_with("output") && inputs_.picture().name == "images";

    const bool v5 = rows % 3 == 0 && is_cell_count(rows / 3);
    const bool v8 = is_cell_count(columns);
    if (!v5 && !v8 && extras == 0 && columns > 4 && !says_finished && has_its_names &&
        has_rt_detr_head(rows, columns)) {
      return ultralytics_rt_detr(output->name, columns);
    }
    const bool finished = columns == 6 + extras && (says_finished || (!v5 && !v8 && rows <= kMostObjects));
    if (finished) {
      Family family = from_ultralytics("YOLO26");
      family.decode = [name = output->name, columns](const Tensors& outputs, Size, Candidates& found) {
        const Tensor& objects = outputs.at(name);
        decode_objects(rows_of(objects), {objects, 0, columns}, {objects, 4, columns}, {objects, 5, columns}, found);
      };
      return family;
    }
    // With other strides or anchors the count proves nothing. Then the longer axis is the one of the boxes.
    if (!v5 && !v8 && (!has_its_names || is_cell_count(rows))) return std::nullopt;
    const bool has_objectness = v5 != v8 ? v5 : rows > columns;
    int64_t classes = (has_objectness ? columns - 5 : rows - 4) - extras;
    if (classes < 1) return std::nullopt;
    if (!metadata("names").empty()) {
      classes = std::min<int64_t>(classes, std::ssize(parse_labels(metadata("names"), "the model's metadata")));
    }
    Family family = from_ultralytics(has_objectness ? "YOLOv5" : "YOLOv8");
    family.classes = classes;
    family.iou = has_objectness ? 0.45F : 0.7F;
    family.decode = [name = output->name, classes, has_objectness](const Tensors& outputs, Size, Candidates& found) {
      decode_predictions(outputs.at(name), classes, has_objectness, found);
    };
    return family;
  }

  /// The anchors of each level, the coarsest first.
  std::vector<yolo::Level> configured_levels() const {
    std::vector<yolo::Level> levels;
    for (const darknet::Section& section : darknet_sections()) {
      if (section.name() != "yolo") continue;
      levels.push_back(
          {.anchors = yolo::anchors_of(section), .reach = static_cast<float>(section.real("scale_x_y", 1))});
    }
    std::ranges::sort(levels, std::greater<>(),
                      [](const yolo::Level& level) { return level.anchors[0][0] * level.anchors[0][1]; });
    if (!levels.empty()) return levels;
    std::vector<yolo::Anchors> anchors;
    if (!asset(kMmdetectionAsset).empty()) anchors = yolo::anchors_in(asset(kMmdetectionAsset));
    for (yolo::Anchors& of_level : anchors.empty() ? yolo::stock_anchors(outputs_.size()) : anchors) {
      levels.push_back({.anchors = std::move(of_level)});
    }
    return levels;
  }

  std::optional<Family> bare_maps() const {
    const auto is_map = [](const Output& output) { return output.is_known(4) && *output.shape[3] > 0; };
    if (!std::ranges::all_of(outputs_, is_map)) return std::nullopt;
    const std::vector<yolo::Level> configured = configured_levels();
    if (configured.size() != outputs_.size() || configured.empty()) return std::nullopt;
    std::vector<Output> maps = outputs_;
    std::ranges::sort(maps, {}, [](const Output& map) { return *map.shape[3]; });
    const int64_t classes = *maps[0].shape[1] / static_cast<int64_t>(configured[0].anchors.size()) - 5;
    std::vector<RawLevel> levels;
    for (size_t i = 0; i < maps.size(); ++i) {
      RawLevel raw{maps[i].name, configured[i]};
      const double cell = static_cast<double>(canvas_.width) / static_cast<double>(*maps[i].shape[3]);
      raw.level.map.stride = std::llround(std::exp2(std::round(std::log2(cell))));
      const bool is_finer = i == 0 || raw.level.map.stride < levels.back().level.map.stride;
      const auto anchors = static_cast<int64_t>(raw.level.anchors.size());
      if (classes < 1 || !is_finer || maps[i].shape[1] != anchors * (5 + classes)) return std::nullopt;
      levels.push_back(std::move(raw));
    }
    Family family = yolo_v3(classes);
    family.decode = [levels, selection = yolo::selection_in(settings(kMmdetectionAsset))](const Tensors& outputs, Size,
                                                                                          Candidates& found) {
      decode_maps(outputs, levels, selection, found);
    };
    return family;
  }

  const ModelData& model_;
  const Inputs& inputs_;
  int64_t labels_;
  Size canvas_;
  std::vector<Output> outputs_;
};

}  // namespace

Family family_of(const ModelData& model, const Inputs& inputs, size_t label_count) {
  return Recogniser(model, inputs, label_count).run();
}

}  // namespace pliant::detect
