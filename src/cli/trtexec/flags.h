#pragma once

#include "cli/command.h"

namespace pliant::cli::trtexec {

/// For Command::foreign_length: every flag but the ones that all commands have.
size_t flag_length(std::span<const std::string> words);

/// The flags by name, with the words kept as kForeignWords. Warns of those that are ignored, and throws for one that is
/// unknown.
CommandLine read_flags(const std::vector<std::string>& words);

/// The entries of every `FLAG=NAME:TEXT,NAME:TEXT`, in order. A name ends at the last colon, or is in single quotes.
std::vector<std::pair<std::string, std::string>> named_texts(const CommandLine& flags, const std::string& flag);

}  // namespace pliant::cli::trtexec
