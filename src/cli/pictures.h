#pragma once

#include <vector>

#include "cli/command.h"
#include "tasks/folder/picture_task.h"

// What `segment`, `detect` and `caption` share.
namespace pliant::cli {

/// PICTURE, then a command's `own` options, then those for outputs, folders and the device.
std::vector<Option> with_picture_options(TaskKind kind, std::vector<Option> own);

/// Runs a task on the pictures and folders of a command line, and prints and writes what it asks for.
ExitStatus run_on_pictures(const CommandLine& line, const PictureTask& task);

}  // namespace pliant::cli
