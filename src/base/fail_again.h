#pragma once

#include "base/fail.h"

namespace pliant {

/// As `fail`, for adding to the words of `cause`. A lack of memory stays the device's failure, and is not the file's.
template <typename... Args>
[[noreturn]] void fail_again(const Error& cause, fmt::format_string<Args...> format, Args&&... args) {
  const ErrorKind kind = cause.kind() == ErrorKind::kDevice ? ErrorKind::kDevice : ErrorKind::kBadInput;
  throw_formatted(kind, format, fmt::make_format_args(args...));
}

}  // namespace pliant
