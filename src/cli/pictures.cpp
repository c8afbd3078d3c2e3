#include "cli/pictures.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/fail.h"
#include "base/text.h"
#include "cli/options.h"
#include "tasks/folder/describe.h"
#include "tasks/folder/journal.h"
#include "tasks/folder/runner.h"

namespace pliant::cli {
namespace {

/// A model that is trained further keeps its name.
std::string settings_of(const CommandLine& line) {
  return fmt::format("{} {}{} {} {}", line.text("--device", "auto"), line.text("--precision", "auto"),
                     join(line.all("--keep-fp32"), "\n"), line.text("--model"), version_of(line.text("--model")));
}

/// A reader that has seen enough, such as `head`, ends the run, unless there are files to finish.
void print(const std::string& text, bool writes_files) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno != EPIPE || !writes_files) throw std::system_error(errno, std::generic_category());
  std::clearerr(stdout);
}

}  // namespace

std::vector<Option> with_picture_options(TaskKind kind, std::vector<Option> own) {
  std::vector<Option> options{{.names = "PICTURE",
                               .help = "JPEG, PNG, WebP or BMP, or a folder of them",
                               .required = true,
                               .repeatable = true}};
  options.insert(options.end(), own.begin(), own.end());
  options.insert(options.end(), {json_option(),
                                 output_option("Draw the answer to this .png or .jpg file, or into this folder"),
                                 {"--jsonl", "FILE", "Write a line of JSON for each picture to this file"},
                                 {"--coco", "FILE", "Write the answers as a COCO data set"}});
  if (kind == TaskKind::kCaption) {
    options.push_back({"--captions", "FOLDER", "Write a .txt file for each picture"});
  } else {
    options.insert(options.end(), {{"--yolo", "FOLDER", "Write a YOLO .txt file for each picture, and classes.txt"},
                                   {"--labelme", "FOLDER", "Write a LabelMe .json file for each picture"}});
  }
  options.insert(options.end(),
                 {{"--overwrite", "", "Replace the pictures' label files, and files that no earlier run wrote"},
                  {"--restart", "", "Start afresh, even if this run was interrupted before"},
                  device_option(),
                  precision_option(),
                  keep_fp32_option(),
                  allow_non_finite_option(),
                  threads_option()});
  return options;
}

ExitStatus run_on_pictures(const CommandLine& line, const PictureTask& task) {
  const auto describe = line.has("--json") ? findings_as_json : findings_as_text;
  const bool writes_files =
      std::ranges::any_of(std::array{"--output", "--yolo", "--labelme", "--captions", "--coco", "--jsonl"},
                          [&](const char* option) { return line.has(option); });
  const FolderJob job{
      .arguments = line.all("PICTURE"),
      .outputs = {.drawings = path_given(line, "--output"),
                  .yolo = path_given(line, "--yolo"),
                  .labelme = path_given(line, "--labelme"),
                  .captions = path_given(line, "--captions"),
                  .coco = path_given(line, "--coco"),
                  .json_lines = path_given(line, "--jsonl")},
      .settings = settings_of(line),
      .restart = line.has("--restart"),
      .overwrite = line.has("--overwrite"),
      .report = [&](const Findings& findings) { print(describe(task.kind, findings), writes_files); },
  };
  return run_folder(task, job) == 0 ? kDone : kBadCall;
}

}  // namespace pliant::cli
