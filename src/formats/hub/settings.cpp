#include "formats/hub/settings.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/environment.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace pliant::hub {
namespace {

std::string setting(const char* name, const std::string& fallback = "") {
  const std::string value(trimmed(variable(name)));
  return value.empty() ? fallback : value;
}

bool is_on(const char* name) {
  const std::string value = setting(name);
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

std::string path_setting(const char* name, const std::string& fallback) {
  const std::string path = setting(name, fallback);
  return path.starts_with("~/") ? setting("HOME", ".") + path.substr(1) : path;
}

/// HF_TOKEN, or the file that 'hf auth login' writes.
std::string find_token(const std::string& home) {
  std::string token = setting("HF_TOKEN");
  const std::string file = path_setting("HF_TOKEN_PATH", home + "/token");
  if (token.empty() && path_exists(file)) {
    // In a shared HF_HOME it may be another user's, and most models need none.
    if (access(file.c_str(), R_OK) == 0) {
      token = trimmed(read_text(file));
    } else {
      log(LogLevel::kWarning, "no token is used, since {} cannot be read: {}", file, system_message());
    }
  }
  if (token.find_first_of("\r\n") != std::string::npos) fail("the Hugging Face token has a line break in it");
  return token;
}

}  // namespace

Settings Settings::from_environment() {
  const std::string home = path_setting("HF_HOME", path_setting("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  Settings settings{
      .endpoint = setting("HF_ENDPOINT", "https://huggingface.co"),
      .cache = path_setting("HF_HUB_CACHE", path_setting("HUGGINGFACE_HUB_CACHE", home + "/hub")),
      .token = find_token(home),
      .offline = is_on("HF_HUB_OFFLINE"),
      .show_progress = !is_on("HF_HUB_DISABLE_PROGRESS_BARS"),
  };
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  const long patience = std::strtol(setting("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  if (patience > 0) settings.patience_seconds = std::min(patience, 3600L);
  return settings;
}

}  // namespace pliant::hub
