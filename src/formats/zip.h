#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace pliant {

/// Bytes, and what keeps them alive.
struct SharedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// A zip archive in a mapped file. Use it from one thread at a time.
class ZipArchive {
 public:
  static constexpr uint64_t kMostUnpackedBytes = uint64_t{16} << 30;

  /// `path` is for messages. Throws if its compressed entries would unpack to more than kMostUnpackedBytes.
  ZipArchive(std::string path, std::shared_ptr<const MappedFile> file);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive();

  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const;
  uint64_t unpacked_size(const std::string& name) const;
  /// A copy of an entry, checked against its checksum.
  std::string read(const std::string& name) const;
  /// The same, block by block.
  void read(const std::string& name, const std::function<void(std::string_view)>& take) const;
  /// An entry where it lies in the file, unread and so unchecked. A compressed one is unpacked.
  SharedBytes map(const std::string& name) const;

 private:
  struct Handles;

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  std::unique_ptr<Handles> handles_;
  std::vector<std::string> names_;
};

/// An archive of uncompressed entries. `path` is for messages.
std::string zip_bytes(const std::string& path, std::map<std::string, std::string> entries);
/// Writes one. A failure leaves the old file whole.
void write_zip(const std::string& path, std::map<std::string, std::string> entries);

}  // namespace pliant
