#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "pliant/picture.h"
#include "tasks/folder/findings.h"

namespace pliant {

/// What the folder runner needs to know of a task.
struct PictureTask {
  TaskKind kind = TaskKind::kDetect;
  /// Everything that changes the answers, in any wording: the model, prompts, thresholds. A run resumes only the work
  /// of one with the same settings.
  std::string settings;
  /// The most pictures for one call of `answer`.
  size_t batch = 1;
  /// Optional. Throws if the task cannot be done on this picture, which is then reported and skipped.
  /// It runs on the decoding threads, perhaps before `open`.
  std::function<void(const Picture&)> check;
  /// Loads the model, and returns the names of its classes, if it has any. It is called once, when first needed.
  std::function<std::vector<std::string>()> open;
  /// Findings for each picture. A refused shape skips the picture; any other error ends the run.
  std::function<std::vector<Findings>(std::span<const Picture>)> answer;
  /// Optional. By default masks, labelled boxes and captions are drawn. It runs on a thread of its own.
  std::function<Picture(Picture, const Findings&)> draw;
};

}  // namespace pliant
