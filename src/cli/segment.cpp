#include "pliant/segment.h"

#include <optional>

#include "base/fail.h"
#include "base/file.h"
#include "cli/number_lists.h"
#include "cli/options.h"
#include "cli/pictures.h"
#include "tasks/segment/prompts.h"

namespace pliant::cli {
namespace {

std::string list_text(const CommandLine& line, const std::string& option) {
  const std::string typed = line.text(option);
  std::string text = typed.starts_with('@') ? read_text(typed.substr(1)) : typed;
  // An unset shell variable or a failed export must not pass for a picture with no objects.
  if (line.has(option) && trim_blanks(text).empty()) fail("{} '{}' is empty; for no objects, write []", option, typed);
  return text;
}

ExitStatus segment(const CommandLine& line) {
  if (!line.has("--boxes") && !line.has("--points")) {
    fail("say what to segment, with --boxes \"[[x1, y1, x2, y2], ...]\" or --points \"[[x, y], ...]\"");
  }
  const std::string boxes = list_text(line, "--boxes");
  const std::string points = list_text(line, "--points");
  const std::vector<Prompt> prompts = parse_prompts(boxes, points);
  const EngineOptions options = engine_options(line);
  std::optional<Segmenter> segmenter;
  const PictureTask task{
      .kind = TaskKind::kSegment,
      .settings = boxes + "\n" + points,
      .check = [&](const Picture& picture) { fit_prompts(prompts, picture.width(), picture.height()); },
      .open =
          [&] {
            segmenter.emplace(Model::load(line.text("--model", Segmenter::kDefaultModel)), options);
            return std::vector<std::string>{};
          },
      .answer =
          [&](std::span<const Picture> pictures) {
            Findings findings;
            for (Mask& mask : segmenter->segment(pictures[0], prompts))
              findings.objects.push_back(object_of(std::move(mask)));
            return std::vector{std::move(findings)};
          },
      .draw =
          [&](Picture picture, const Findings& findings) {
            std::vector<Mask> masks;
            for (const FoundObject& object : findings.objects) masks.push_back(*object.mask);
            return draw_masks(std::move(picture), masks, prompts);
          },
  };
  return run_on_pictures(line, task);
}

Command describe() {
  return {.name = "segment",
          .summary = "Find the masks of objects in pictures, from boxes or clicks",
          .options = with_picture_options(
              TaskKind::kSegment,
              {{"--boxes", "LIST", "A box around each object: [[x1, y1, x2, y2], ...] in pixels, or @FILE"},
               {"--points", "LIST",
                "Clicks on one object, [[x, y], ...], or a list of such lists for several objects, or @FILE. "
                "[x, y, 0] marks the background"},
               {"--model", "MODEL",
                fmt::format("A SAM checkpoint's folder or Hugging Face id (default {})", Segmenter::kDefaultModel)}}),
          .examples = {R"(pliant segment photo.jpg --boxes "[[127, 219, 592, 736], [235, 6, 431, 115]]" -o masks.png)",
                       R"(pliant segment photo.jpg --points "[[300, 400], [320, 250, 0]]" --json)"},
          .run = segment};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
