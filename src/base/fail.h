#pragma once

#include <fmt/core.h>

#include "pliant/error.h"

namespace pliant {

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// A wrong call, or a file that cannot be used.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted(ErrorKind::kBadInput, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void fail_device(fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted(ErrorKind::kDevice, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void fail_internal(fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted(ErrorKind::kInternal, format, fmt::make_format_args(args...));
}

}  // namespace pliant
