#include "pliant/segment.h"

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "cli/json.h"
#include "cli/number_lists.h"
#include "cli/options.h"
#include "tasks/picture/codecs.h"
#include "tasks/segment/prompts.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

std::string list_text(const CommandLine& line, const std::string& option) {
  const std::string typed = line.text(option);
  std::string text = typed.starts_with('@') ? read_text(typed.substr(1)) : typed;
  // An unset shell variable or a failed export must not pass for a picture with no objects.
  if (line.has(option) && trim_blanks(text).empty()) fail("{} '{}' is empty; for no objects, write []", option, typed);
  return text;
}

/// Where each picture's drawing goes. Checked first, so that a slip does not cost a run of the model.
std::vector<std::string> drawing_paths(const std::vector<std::string>& pictures, const std::string& output) {
  std::error_code error;
  std::vector<std::string> paths;
  if (pictures.size() == 1 && !is_folder(output) && !output.ends_with('/')) {
    check_picture_name(output);
    const fs::path folder = fs::path(output).parent_path();
    if (!folder.empty() && !is_folder(folder)) fail("cannot write {}: there is no folder {}", output, folder.string());
    paths.push_back(output);
  } else {
    if (!is_folder(output) && !extension_of(output).empty()) {
      fail("with {} pictures, -o must name a folder, not {}", pictures.size(), output);
    }
    fs::create_directories(output, error);
    if (error) fail("cannot create the folder {}: {}", output, error.message());
    for (const std::string& picture : pictures) paths.push_back(output / fs::path(picture).stem().concat(".masks.png"));
  }
  std::set<std::string> taken;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (fs::equivalent(paths[i], pictures[i], error)) fail("-o would overwrite the picture {} itself", pictures[i]);
    if (!taken.insert(paths[i]).second) fail("two of the pictures would both be drawn to {}", paths[i]);
  }
  return paths;
}

std::vector<int> corners_of(const Box& box) {
  return {static_cast<int>(box.x1), static_cast<int>(box.y1), static_cast<int>(box.x2), static_cast<int>(box.y2)};
}

void print_as_json(const std::string& picture, const std::vector<Mask>& masks) {
  Json list = Json::array();
  for (const Mask& mask : masks) {
    list.push_back({{"score", std::round(mask.score * 1e6) / 1e6},
                    {"area", mask.area},
                    {"box", corners_of(mask.box)},
                    {"rle", {{"size", {mask.height, mask.width}}, {"counts", mask.coco_counts()}}}});
  }
  print_json({{"picture", picture}, {"masks", list}});
}

void print_as_text(const std::string& picture, const std::vector<Mask>& masks) {
  fmt::print("{}: {} {}\n", picture, masks.size(), masks.size() == 1 ? "mask" : "masks");
  for (size_t i = 0; i < masks.size(); ++i) {
    const Box& box = masks[i].box;
    fmt::print("{:4}  score {:.3f}  area {:8}  box [{}, {}, {}, {}]\n", i + 1, masks[i].score, masks[i].area, box.x1,
               box.y1, box.x2, box.y2);
  }
}

Picture load_for(const std::string& path, const std::vector<Prompt>& prompts) {
  Picture picture = Picture::load(path);
  try {
    fit_prompts(prompts, picture.width(), picture.height());
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
  return picture;
}

ExitStatus segment(const CommandLine& line) {
  if (!line.has("--boxes") && !line.has("--points")) {
    fail("say what to segment, with --boxes \"[[x1, y1, x2, y2], ...]\" or --points \"[[x, y], ...]\"");
  }
  const std::vector<Prompt> prompts = parse_prompts(list_text(line, "--boxes"), list_text(line, "--points"));
  const EngineOptions options = engine_options(line);
  const std::vector<std::string>& pictures = line.all("PICTURE");
  const std::vector<std::string> drawings =
      line.has("--output") ? drawing_paths(pictures, line.text("--output")) : std::vector<std::string>{};

  std::optional<Segmenter> segmenter;  // made once a picture needs it, since that may start a download
  ExitStatus status = kDone;
  for (size_t i = 0; i < pictures.size(); ++i) {
    std::optional<Picture> picture;
    try {
      picture = load_for(pictures[i], prompts);
    } catch (const Error& error) {  // one bad picture does not stop the rest
      fmt::print(stderr, "error: {}\n", error.what());
      status = kBadCall;
      continue;
    }
    if (!segmenter) segmenter.emplace(Model::load(line.text("--model", Segmenter::kDefaultModel)), options);
    const std::vector<Mask> masks = segmenter->segment(*picture, prompts);
    (line.has("--json") ? print_as_json : print_as_text)(pictures[i], masks);
    std::fflush(stdout);
    if (drawings.empty()) continue;
    draw_masks(std::move(*picture), masks, prompts).save(drawings[i]);
    fmt::print(stderr, "wrote {}\n", drawings[i]);
  }
  return status;
}

Command describe() {
  return {
      .name = "segment",
      .summary = "Find the masks of objects in pictures, from boxes or clicks",
      .options = {{.names = "PICTURE", .help = "JPEG, PNG, WebP or BMP", .required = true, .repeatable = true},
                  {"--boxes", "LIST", "A box around each object: [[x1, y1, x2, y2], ...] in pixels, or @FILE"},
                  {"--points", "LIST",
                   "Clicks on one object, [[x, y], ...], or a list of such lists for several objects, or @FILE. "
                   "[x, y, 0] marks the background"},
                  {"--model", "MODEL",
                   fmt::format("A SAM checkpoint's folder or Hugging Face id (default {})", Segmenter::kDefaultModel)},
                  output_option("Draw the masks to this .png or .jpg file, or into this folder"),
                  json_option(),
                  device_option(),
                  precision_option(),
                  threads_option()},
      .examples = {R"(pliant segment photo.jpg --boxes "[[127, 219, 592, 736], [235, 6, 431, 115]]" -o masks.png)",
                   R"(pliant segment photo.jpg --points "[[300, 400], [320, 250, 0]]" --json)"},
      .run = segment};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
