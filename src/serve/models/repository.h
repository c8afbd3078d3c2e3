#pragma once

#include <filesystem>
#include <map>

#include "serve/models/config.h"

// The layout of a Triton repository: MODEL/config.pbtxt and MODEL/VERSION/FILE.
namespace pliant::serve {

std::vector<std::string> models_in(const std::filesystem::path& repository);

/// Whether it has a version's folder with a model's file in it.
bool is_model_folder(const std::filesystem::path& folder);

/// What a model's folder says to serve.
struct ModelFolder {
  /// Empty if it has no config.
  std::string config_text;
  ModelConfig config;
  std::map<int64_t, std::string> files;
};

ModelFolder read_model_folder(const std::filesystem::path& folder);

/// Throws if `folder`, or anything in it, is a link that leads out of its repository.
void check_confined(const std::filesystem::path& folder);

/// The names, sizes and times of a file, or of all in a folder.
std::string fingerprint_of(const std::filesystem::path& path);

}  // namespace pliant::serve
