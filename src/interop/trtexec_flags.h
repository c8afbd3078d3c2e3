#pragma once

#include <span>
#include <string>
#include <string_view>

// The flags of trtexec 7 to 11.
namespace pliant::interop {

struct TrtexecFlag {
  std::string name;
  /// Whether it is written NAME=VALUE.
  bool takes_value = false;
  /// Why `pliant trtexec` ignores it. Empty if it does not.
  std::string_view ignored_because;
};

std::span<const TrtexecFlag> trtexec_flags();
/// From NAME or NAME=VALUE. Null if trtexec has no such flag.
const TrtexecFlag* find_trtexec_flag(std::string_view word);
/// How many of the first words are one of these flags with its value; 0 if none.
size_t trtexec_flag_length(std::span<const std::string> words);

}  // namespace pliant::interop
