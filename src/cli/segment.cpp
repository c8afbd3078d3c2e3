#include "pliant/segment.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/number_lists.h"
#include "cli/options.h"
#include "cli/pictures.h"
#include "formats/identify.h"
#include "pliant/detect.h"
#include "tasks/folder/journal.h"
#include "tasks/segment/previous_mask.h"
#include "tasks/segment/prompts.h"

namespace pliant::cli {
namespace {

using Names = std::span<const char* const>;

constexpr std::array kPromptOptions{"--boxes", "--points", "--mask"};
constexpr std::array kEverythingOptions{"--grid", "--min-score", "--min-stability", "--max-overlap", "--min-area"};
constexpr std::array kDetectOptions{"--threshold", "--labels", "--config"};

void check_choice(const CommandLine& line) {
  const bool prompted = std::ranges::any_of(kPromptOptions, [&](const char* name) { return line.has(name); });
  const int ways = (prompted ? 1 : 0) + (line.has("--everything") ? 1 : 0) + (line.has("--detect") ? 1 : 0);
  if (ways == 0) {
    fail(
        "say what to segment, with --boxes \"[[x1, y1, x2, y2], ...]\", --points \"[[x, y], ...]\", --everything or "
        "--detect MODEL");
  }
  if (ways > 1) fail("choose one way to find the objects: --boxes, --points and --mask, or --everything, or --detect");
  for (const auto& [owner, names] :
       {std::pair<const char*, Names>{"--everything", kEverythingOptions}, {"--detect", kDetectOptions}}) {
    for (const char* name : names) {
      if (line.has(name) && !line.has(owner)) fail("{} has a meaning only with {}", name, owner);
    }
  }
  if (line.has("--encoder") && line.has("--model")) fail("--encoder takes the place of --model: give only one of them");
  if (line.has("--encoder") && !line.has("--decoder")) fail("--encoder needs its --decoder");
  for (const std::string& mask : line.all("--mask")) {
    std::error_code ignored;
    if (!line.has("--overwrite") && std::filesystem::equivalent(mask, line.text("--output"), ignored)) {
      fail("the drawing would replace the mask {}: choose another name, or pass --overwrite", mask);
    }
  }
}

std::string list_text(const CommandLine& line, const std::string& option) {
  const std::string typed = line.text(option);
  std::string text = typed.starts_with('@') ? read_text(typed.substr(1)) : typed;
  if (typed.starts_with('@')) refuse_stand_in(typed.substr(1), text, "a list of prompts");
  // An unset shell variable or a failed export must not pass for a picture with no objects.
  if (line.has(option) && trim_blanks(text).empty()) fail("{} '{}' is empty; for no objects, write []", option, typed);
  return text;
}

std::vector<Prompt> prompts_of(const CommandLine& line) {
  std::vector<Prompt> prompts = parse_prompts(list_text(line, "--boxes"), list_text(line, "--points"));
  if (!line.has("--mask")) return prompts;
  std::vector<Mask> masks;
  for (const std::string& path : line.all("--mask")) std::ranges::move(read_masks(path), std::back_inserter(masks));
  if (prompts.empty()) prompts.resize(masks.size());
  if (masks.size() != prompts.size()) {
    fail("expected a previous mask for each of the {} objects, but --mask gives {}", prompts.size(), masks.size());
  }
  for (size_t i = 0; i < masks.size(); ++i) prompts[i].previous = std::make_shared<const Mask>(std::move(masks[i]));
  return prompts;
}

EverythingOptions everything_options(const CommandLine& line) {
  const EverythingOptions usual;
  return {.grid = static_cast<int>(line.integer("--grid", usual.grid, 1, EverythingOptions::kLargestGrid)),
          .min_score = static_cast<float>(line.number("--min-score", usual.min_score, -1, 1)),
          .min_stability = static_cast<float>(line.number("--min-stability", usual.min_stability, 0, 1)),
          .max_overlap = static_cast<float>(line.number("--max-overlap", usual.max_overlap, 0, 1)),
          .min_area = line.integer("--min-area", usual.min_area, 0, Picture::kMostPixels)};
}

/// One run of the command. The models are opened once a picture needs them, since that may start a download.
class Job {
 public:
  explicit Job(const CommandLine& line)
      : line_(line), engine_(engine_options(line)), prompts_(prompts_of(line)), everything_(everything_options(line)) {
    if (line.has("--threshold")) detecting_.threshold = static_cast<float>(line.number("--threshold", 0, 0, 1));
    if (line.has("--labels")) labels_ = read_labels(line.text("--labels"));
  }

  std::string settings() const {
    std::vector<std::string> parts{list_text(line_, "--boxes"), list_text(line_, "--points")};
    for (const Names names : {Names(kEverythingOptions), Names(kDetectOptions)}) {
      for (const char* name : names) parts.push_back(line_.text(name));
    }
    for (const char* name : {"--encoder", "--decoder", "--detect", "--mask"}) {
      for (const std::string& path : line_.all(name)) parts.push_back(name + path + version_of(path));
    }
    parts.insert(parts.end(), labels_.begin(), labels_.end());
    return join(parts, "\n");
  }

  std::vector<std::string> open() {
    const Model model = Model::load(line_.text("--encoder", line_.text("--model", Segmenter::kDefaultModel)));
    segmenter_ = line_.has("--decoder") ? Segmenter(model, Model::load(line_.text("--decoder")), engine_)
                                        : Segmenter(model, engine_);
    if (!line_.has("--detect")) return {};
    return detector_.emplace(load_with_config(line_.text("--detect"), line_.text("--config")), engine_, labels_)
        .labels();
  }

  void check(const Picture& picture) const { fit_prompts(prompts_, picture.width(), picture.height()); }

  Findings answer(const Picture& picture) const {
    if (detector_) return detected(picture);
    Findings findings;
    for (Mask& mask : line_.has("--everything") ? segmenter_->everything(segmenter_->encode(picture), everything_)
                                                : segmenter_->segment(picture, prompts_)) {
      findings.objects.push_back(object_of(std::move(mask)));
    }
    return findings;
  }

  Picture draw(Picture picture, const Findings& findings) const {
    std::vector<Mask> masks;
    for (const FoundObject& object : findings.objects) masks.push_back(*object.mask);
    return draw_masks(std::move(picture), masks, prompts_);
  }

 private:
  /// Each object has the detector's class and score, and SAM's mask and box.
  Findings detected(const Picture& picture) const {
    std::vector<Detection> found = detector_->detect(picture, detecting_);
    std::erase_if(found, [](const Detection& one) { return one.box.x2 <= one.box.x1 || one.box.y2 <= one.box.y1; });
    std::vector<Prompt> prompts;
    for (const Detection& one : found) prompts.push_back({.box = one.box});
    std::vector<Mask> masks = segmenter_->segment(picture, prompts);
    Findings findings;
    for (size_t i = 0; i < found.size(); ++i) {
      findings.objects.push_back(
          {found[i].label, found[i].class_id, found[i].score, masks[i].box, std::move(masks[i])});
    }
    return findings;
  }

  const CommandLine& line_;
  EngineOptions engine_;
  std::vector<Prompt> prompts_;
  EverythingOptions everything_;
  DetectOptions detecting_;
  std::vector<std::string> labels_;
  std::optional<Segmenter> segmenter_;
  std::optional<Detector> detector_;
};

ExitStatus segment(const CommandLine& line) {
  check_choice(line);
  Job job(line);
  PictureTask task{.kind = TaskKind::kSegment,
                   .settings = job.settings(),
                   .check = [&](const Picture& picture) { job.check(picture); },
                   .open = [&] { return job.open(); },
                   .answer = [&](std::span<const Picture> pictures) { return std::vector{job.answer(pictures[0])}; }};
  if (!line.has("--detect")) task.draw = std::bind_front(&Job::draw, &job);
  return run_on_pictures(line, task);
}

Command describe() {
  const EverythingOptions usual;
  return {
      .name = "segment",
      .summary = "Find the masks of objects in pictures, from boxes, clicks or a detector, or all of them",
      .options = with_picture_options(
          TaskKind::kSegment,
          {{"--boxes", "LIST", "A box around each object: [[x1, y1, x2, y2], ...] in pixels, or @FILE"},
           {"--points", "LIST",
            "Clicks on one object, [[x, y], ...], or a list of such lists for several objects, or @FILE. "
            "[x, y, 0] marks the background"},
           {.names = "--mask",
            .value = "FILE",
            .help = "Previous masks to improve on, one for each object: a picture, a line of --json, or logits in .npy",
            .repeatable = true},
           {"--everything", "", "Find all objects, from a grid of clicks"},
           {"--grid", "N", fmt::format("With --everything: clicks along each side (default {})", usual.grid)},
           {"--min-score", "SCORE",
            fmt::format("With --everything: a mask must score more (default {})", usual.min_score)},
           {"--min-stability", "RATIO",
            fmt::format("With --everything: the least ratio of a mask's areas at the logits 1 and -1 (default {})",
                        usual.min_stability)},
           {"--max-overlap", "IOU",
            fmt::format("With --everything: the most that two masks' boxes may overlap (default {})",
                        usual.max_overlap)},
           {"--min-area", "PIXELS", "With --everything: drop smaller masks"},
           {"--detect", "MODEL", "Segment the objects that this detector finds"},
           {"--threshold", "SCORE", "With --detect: keep the objects that score more than this"},
           {"--labels", "FILE", "With --detect: the names of the detector's classes"},
           {"--config", "FILE", "With --detect: darknet's .cfg, or mmdetection's config, for the detector's weights"},
           {"--model", "MODEL",
            fmt::format("A checkpoint of SAM, SlimSAM or EfficientViT-SAM, or a folder or zip with two ONNX files "
                        "(default {})",
                        Segmenter::kDefaultModel)},
           {"--encoder", "MODEL", "An ONNX encoder, in place of --model"},
           {"--decoder", "MODEL", "An ONNX decoder for --encoder, or for the encoder of --model"}}),
      .examples = {R"(pliant segment photo.jpg --boxes "[[127, 219, 592, 736], [235, 6, 431, 115]]" -o masks.png)",
                   R"(pliant segment photo.jpg --points "[[300, 400], [320, 250, 0]]" --json)",
                   "pliant segment photo.jpg --everything --model efficientvit_sam_l0.pt -o masks.png",
                   "pliant segment photos/ --detect facebook/detr-resnet-50 --coco masks.json"},
      .run = segment};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
