#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tasks/folder/outputs.h"
#include "tasks/folder/picture_task.h"

namespace pliant {

struct FolderJob {
  /// Pictures and folders.
  std::vector<std::string> arguments;
  OutputPaths outputs;
  /// What changes the answers besides the task's own settings, such as the device.
  std::string settings;
  /// Forgets an interrupted run.
  bool restart = false;
  /// Replaces label files that exist, and other outputs that pliant did not write.
  bool overwrite = false;
  /// Gets each picture's findings, in order, on the caller's thread.
  std::function<void(const Findings&)> report;
};

/// Runs a task on every picture, while other threads decode the next ones and write the files of the last. Progress
/// and the reasons for skipping a picture go to standard error. Returns how many were skipped.
size_t run_folder(const PictureTask& task, const FolderJob& job);

}  // namespace pliant
