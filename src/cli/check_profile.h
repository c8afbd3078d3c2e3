#pragma once

#include "cli/command.h"

// The part of `pliant check` that speaks for TensorRT and Triton.
namespace pliant::cli {

/// Adds the options for profiles and --target.
Command with_profile_options(Command check);
bool has_profile_options(const CommandLine& line);
ExitStatus check_profile(const CommandLine& line);

}  // namespace pliant::cli
