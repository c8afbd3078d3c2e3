#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "serve/health.h"
#include "serve/models/served_model.h"
#include "serve/models/settings.h"

namespace pliant::serve {

/// Where models come from: files named on the command line, and Triton repositories. It may be used from several
/// threads.
class Catalog {
 public:
  /// Each of `models` is "[NAME=]MODEL". Throws for a repository that cannot be read, or a name that is given twice.
  Catalog(const std::vector<std::string>& models, const std::vector<std::string>& repositories,
          ServingSettings settings, Health& health);

  /// The repositories are read again at each call.
  std::vector<std::string> names() const;
  bool is_named_file(const std::string& name) const { return files_.contains(name); }
  /// Changes when one of the model's files does.
  std::string fingerprint(const std::string& name) const;

  /// Loads the versions that are to be served. If `is_confined`, it follows no link out of the repository.
  std::vector<ServedModel> load(const std::string& name, bool is_confined) const;

 private:
  std::filesystem::path folder_of(const std::string& name) const;

  std::map<std::string, std::string> files_;
  std::vector<std::filesystem::path> repositories_;
  ServingSettings settings_;
  Health& health_;
};

}  // namespace pliant::serve
