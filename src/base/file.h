#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "pliant/tensor.h"

namespace pliant {

/// A file's bytes, read only when they are touched. A pipe is read whole.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  /// A read-only tensor over `part` of the file, which it keeps mapped. Throws unless the sizes agree.
  Tensor tensor(DType type, Shape shape, std::string_view part) const;

 private:
  MappedFile() = default;

  std::string_view bytes_;
  void* mapping_ = nullptr;
  std::string piped_;
};

/// Closes a file descriptor at the end of its scope.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

/// Writes all of `bytes`. `path` is for the message.
void write_all(int descriptor, std::string_view bytes, const std::string& path);

/// Replaces a file in one step, so that a failure or a kill leaves the old one whole. Devices and pipes are written to.
void write_file(const std::string& path, std::string_view bytes);
/// As UTF-8 with no byte-order mark, from UTF-8 or UTF-16.
std::string read_text(const std::string& path);

bool path_exists(const std::string& path);
/// Whether `path` is there by name, if only as a link that leads nowhere, as in a folder copied out of the hub's cache.
/// Opening such a link says so.
bool name_exists(const std::string& path);
bool is_folder(const std::string& path);
/// What follows the last dot of the file's name, in lower case.
std::string extension_of(std::string_view path);
/// The words for the current `errno`.
std::string system_message();

}  // namespace pliant
