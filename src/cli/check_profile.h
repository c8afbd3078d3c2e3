#pragma once

#include "cli/command.h"

// The part of `pliant check` that speaks for TensorRT and Triton.
namespace pliant::cli {

/// Adds the options for profiles and --target.
Command with_profile_options(Command check);
/// MODEL, or the model of a pasted trtexec line.
std::string model_to_check(const CommandLine& line);
bool has_profile_options(const CommandLine& line);
ExitStatus check_profile(const CommandLine& line);

}  // namespace pliant::cli
