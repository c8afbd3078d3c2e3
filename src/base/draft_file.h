#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/file.h"

namespace pliant {

/// A file's next contents, whole and on the disk, but not yet in its place. Where the file system allows, a draft has
/// no name, so a kill leaves nothing behind. A device or a pipe has no draft, and is written to at once.
class DraftFile {
 public:
  DraftFile(std::string path, std::span<const std::string_view> parts);

  void put_in_place();

 private:
  struct Name {
    Name() = default;
    Name(const Name&) = delete;
    Name& operator=(const Name&) = delete;
    /// Removes the file.
    ~Name();

    std::string path;
  };

  /// Calls `create` with new names until one was free, and returns its result.
  template <typename Create>
  int take_name(const Create& create);
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string target_;
  Name name_;
  std::optional<Descriptor> file_;
};

}  // namespace pliant
