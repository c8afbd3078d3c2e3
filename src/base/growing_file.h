#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace pliant {

/// A file that is written piece by piece beside its place, and takes that place only when it is whole.
class GrowingFile {
 public:
  explicit GrowingFile(const std::string& path);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  ~GrowingFile();

  void append(std::string_view text);
  void finish();

 private:
  std::string path_;
  /// Empty for a device or a pipe, and once the file is finished.
  std::string draft_;
  Descriptor file_;
};

}  // namespace pliant
