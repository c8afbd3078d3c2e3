#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pliant::cuda {

/// 32 hexadecimal digits.
std::string digest_of(std::string_view bytes);

/// Files that processes may share. An entry that is damaged, or cannot be written, is merely missing.
class DiskCache {
 public:
  /// An empty `folder` keeps nothing.
  explicit DiskCache(std::string folder) : folder_(std::move(folder)) {}
  /// $XDG_CACHE_HOME/pliant/kernels, or the same under ~/.cache.
  static DiskCache of_user();

  const std::string& folder() const { return folder_; }
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& bytes) const;

 private:
  std::string folder_;
};

/// Makes the folder if need be. Readers see all of the file or none of it. Returns whether it worked.
bool write_whole_file(const std::string& folder, const std::string& name, std::string_view bytes);

}  // namespace pliant::cuda
