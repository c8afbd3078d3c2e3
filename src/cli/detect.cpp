#include "pliant/detect.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/pictures.h"

namespace pliant::cli {
namespace {

DetectOptions detect_options(const CommandLine& line) {
  DetectOptions options;
  if (line.has("--threshold")) options.threshold = static_cast<float>(line.number("--threshold", 0, 0, 1));
  if (line.has("--iou")) options.iou = static_cast<float>(line.number("--iou", 0, 0, 1));
  if (line.has("--max-objects")) options.max_objects = static_cast<int>(line.integer("--max-objects", 1, 1, INT32_MAX));
  if (line.has("--size")) options.size = static_cast<int>(line.integer("--size", 0, 0, DetectOptions::kLargestSize));
  return options;
}

Findings findings_of(const std::vector<Detection>& detections) {
  Findings findings;
  for (const Detection& found : detections) {
    findings.objects.push_back(
        {.label = found.label, .class_index = found.class_id, .score = found.score, .box = found.box});
  }
  return findings;
}

ExitStatus detect(const CommandLine& line) {
  const DetectOptions options = detect_options(line);
  const EngineOptions engine = engine_options(line);
  const std::string model = line.text("--model", Detector::kDefaultModel);
  const std::vector<std::string> labels =
      line.has("--labels") ? read_labels(line.text("--labels")) : std::vector<std::string>{};
  std::vector<std::string> settings{join(labels, "\n"), line.has("--config") ? read_text(line.text("--config")) : ""};
  for (const char* option : {"--threshold", "--iou", "--max-objects", "--size"}) settings.push_back(line.text(option));

  std::optional<Detector> detector;
  return run_on_pictures(
      line,
      {.kind = TaskKind::kDetect,
       .settings = join(settings, "\n"),
       .open =
           [&] { return detector.emplace(load_with_config(model, line.text("--config")), engine, labels).labels(); },
       .answer =
           [&](std::span<const Picture> pictures) {
             return std::vector{findings_of(detector->detect(pictures[0], options))};
           }});
}

Command describe() {
  return {
      .name = "detect",
      .summary = "Find the boxes and classes of objects in pictures",
      .options = with_picture_options(
          TaskKind::kDetect,
          {{"--model", "MODEL",
            std::string("DETR, YOLOv3 (.weights, .pth), an ONNX detector or an engine (default ") +
                Detector::kDefaultModel + ")"},
           config_option(),
           labels_option(),
           {"--threshold", "SCORE",
            "Keep the objects that score more than this, from 0 to 1 (default: the model family's)"},
           {"--iou", "IOU", "Drop an object that overlaps a better one of its class by more than this, from 0 to 1"},
           {"--max-objects", "N", "Keep only the best N objects of a picture"},
           {"--size", "PIXELS", "Fit pictures into a square of this side; 0 keeps their own size"}}),
      .examples = {"pliant detect photo.jpg -o boxes.png",
                   "pliant detect photos/ --model yolov3.weights --config yolov3.cfg --coco objects.json",
                   "pliant detect photo.jpg --model yolo11n.onnx --threshold 0.5 --json"},
      .run = detect};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
