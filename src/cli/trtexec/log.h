#pragma once

#include <string_view>

// trtexec's log, in which each line starts with the time and a letter.
namespace pliant::cli::trtexec {

/// To standard output.
void inform(std::string_view text);
/// To standard error.
void warn(std::string_view text);
void complain(std::string_view text);

}  // namespace pliant::cli::trtexec
