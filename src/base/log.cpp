#include "base/log.h"

#include <atomic>
#include <cstdio>

#include "base/environment.h"

namespace pliant {
namespace {

LogLevel level_from_environment() {
  const std::string name = variable("PLIANT_LOG");
  if (name == "debug") return LogLevel::kDebug;
  if (name == "info") return LogLevel::kInfo;
  return name == "off" ? LogLevel::kOff : LogLevel::kWarning;
}

std::atomic<LogLevel>& threshold() {
  static std::atomic<LogLevel> level{level_from_environment()};
  return level;
}

}  // namespace

void set_log_level(LogLevel level) { threshold() = level; }

bool log_enabled(LogLevel level) { return level >= threshold(); }

void write_log(LogLevel level, const std::string& message) {
  const std::string line = (level == LogLevel::kWarning ? "warning: " : "") + message + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);  // one call, so that threads do not interleave
}

}  // namespace pliant
