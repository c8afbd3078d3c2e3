#pragma once

#include <string>

namespace pliant::hub {

/// Where the hub and its cache are. The variables are those of huggingface_hub, with the same defaults.
struct Settings {
  /// Without a slash at the end.
  std::string endpoint;
  std::string cache;
  std::string token;
  bool offline = false;
  bool show_progress = true;
  /// How long a connection may stay silent.
  long patience_seconds = 30;

  static Settings from_environment();
};

}  // namespace pliant::hub
