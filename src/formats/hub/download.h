#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/hub/settings.h"

namespace pliant::hub {

/// A file as the hub describes it.
struct RemoteFile {
  /// For messages.
  std::string label;
  std::string url;
  std::string commit;
  /// The SHA-256 of a large file, or Git's SHA-1 of a small one.
  std::string etag;
  uint64_t size = 0;
};

/// Brings the file to `path`, carrying on from `path`.incomplete. Nothing appears at `path` unless its checksum is
/// right. The caller holds the file's lock.
void download(const Settings& settings, const RemoteFile& file, const std::string& path);

/// The file's checksum of the kind that `etag` is. Empty where a mirror's ETag is no checksum at all.
std::string checksum_like(const std::string& etag, const std::string& path);
std::string sha256_of(std::string_view bytes);
std::string git_hash_of(std::string_view bytes);

}  // namespace pliant::hub
