#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub/download.h"
#include "formats/hub/settings.h"

namespace pliant::hub {

/// Whether `text` has the form "owner/name".
bool is_id(std::string_view text);

/// A model's main branch, in the cache layout of huggingface_hub. A cached file is used without asking the hub, and
/// all files come from one commit.
class Repository {
 public:
  Repository(std::string id, Settings settings);

  bool is_cached(const std::string& file) const;
  /// Brings `file` into the snapshot folder. False if the model has no such file, or it is not cached when offline.
  bool fetch(const std::string& file);
  /// Fetches `file` and returns its path, or throws.
  std::string require(const std::string& file);
  [[noreturn]] void fail_missing(const std::string& file) const;

  std::string snapshot_folder() const;

  /// Names each cached file of at most `most_bytes` that no longer has its checksum, and says what to do about it.
  /// Nothing is deleted, since the change may be the user's own.
  std::vector<std::string> describe_damage(uint64_t most_bytes) const;

 private:
  std::optional<RemoteFile> describe(const std::string& file) const;
  void store(const RemoteFile& remote, const std::string& file);

  std::string id_;
  Settings settings_;
  std::string folder_name_;
  std::string folder_;
  /// Empty until a first file is cached.
  std::string commit_;
};

}  // namespace pliant::hub
