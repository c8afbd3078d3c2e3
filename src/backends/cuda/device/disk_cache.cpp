#include "backends/cuda/device/disk_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/environment.h"
#include "base/log.h"

namespace pliant::cuda {
namespace {

constexpr size_t kDigestLength = 32;

}  // namespace

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

bool write_whole_file(const std::string& folder, const std::string& name, std::string_view bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string path = folder + "/" + name;
  std::string draft = path + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return false;
  fchmod(file, 0644);
  const bool written = ::write(file, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  if (close(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

DiskCache DiskCache::of_user() {
  const std::string cache = user_cache_folder();
  return DiskCache(cache.empty() ? "" : cache + "/kernels");
}

// A file is the digest of the entry, and then the entry.
std::optional<std::string> DiskCache::read(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(folder_ + "/" + key, std::ios::binary).rdbuf();
  const std::string_view file = contents.view();
  if (file.size() < kDigestLength || !file.starts_with(digest_of(file.substr(kDigestLength)))) return std::nullopt;
  return std::string(file.substr(kDigestLength));
}

void DiskCache::write(const std::string& key, const std::string& bytes) const {
  if (!folder_.empty() && !write_whole_file(folder_, key, digest_of(bytes) + bytes)) {
    log(LogLevel::kInfo, "cannot write to {}, so a kernel will be compiled again next time", folder_);
  }
}

}  // namespace pliant::cuda
