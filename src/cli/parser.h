#pragma once

#include <optional>

#include "cli/command.h"

namespace pliant::cli {

/// Reads the words after the command's name. Returns nothing if they ask for help, which it prints.
/// Throws Error for a wrong call.
std::optional<CommandLine> parse_command_line(const Command& command, const std::vector<std::string>& words);

}  // namespace pliant::cli
