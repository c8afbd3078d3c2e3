#pragma once

#include "base/fail.h"

namespace pliant {

/// The node is sound, and the limit is pliant's own. Unlike other errors, it says nothing about the shapes in hand.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ErrorKind::kBadInput, message) {}
};

/// "pliant does not support ...".
template <typename... Args>
[[noreturn]] void fail_unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported("pliant does not support " + fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace pliant
