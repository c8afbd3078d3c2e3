#pragma once

#include "cli/command.h"

namespace pliant::cli {

/// Throws if a file that the command would write is one that it was given to read.
void refuse_to_overwrite_sources(const CommandLine& line);

}  // namespace pliant::cli
