#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace pliant::cpu {

/// A block size that PLIANT_TUNE_<name> overrides, for measuring.
inline int64_t tune(const char* name, int64_t usual) {
  const char* setting = std::getenv((std::string("PLIANT_TUNE_") + name).c_str());
  return setting != nullptr ? std::atoll(setting) : usual;
}

}  // namespace pliant::cpu
