#pragma once

#include "cli/command.h"
#include "serve/tasks/routes.h"

// `pliant serve` with --segmenter, --detector and --captioner.
namespace pliant::cli {

bool names_task_models(const CommandLine& line);
/// On the first of `devices`, if there is one. `health` is given the device to watch.
serve::TaskModels open_task_models(const CommandLine& line, EngineOptions engine,
                                   const std::vector<std::string>& devices, serve::Health& health);

}  // namespace pliant::cli
