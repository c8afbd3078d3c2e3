#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "tasks/label/folder.h"

// `pliant label` with --coco, --yolo and the like.
namespace pliant::cli {

bool asks_for_export(const CommandLine& line);
ExitStatus export_labels(const CommandLine& line, const LabelFolder& folder, const std::vector<std::string>& classes);

}  // namespace pliant::cli
