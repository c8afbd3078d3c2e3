#include "base/environment.h"

#include <cstdlib>

namespace pliant {

std::string variable(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string user_cache_folder() {
  if (const std::string cache = variable("XDG_CACHE_HOME"); !cache.empty()) return cache + "/pliant";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/pliant";
}

}  // namespace pliant
