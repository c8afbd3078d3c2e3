#pragma once

#include <fmt/core.h>

namespace pliant {

enum class LogLevel { kDebug, kInfo, kWarning, kOff };

/// Messages at `level` and above go to standard error. The default is kWarning, or PLIANT_LOG (debug, info, off).
void set_log_level(LogLevel level);
bool log_enabled(LogLevel level);
void write_log(LogLevel level, const std::string& message);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (log_enabled(level)) write_log(level, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace pliant
