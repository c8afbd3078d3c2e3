#pragma once

#include <set>
#include <string>

namespace pliant {

/// While it lives, it collects the paths that its thread opens or looks for through base/file.h.
class FileWatch {
 public:
  FileWatch();
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  const std::set<std::string>& paths() const { return paths_; }

 private:
  std::set<std::string> paths_;
  std::set<std::string>* outer_;
};

}  // namespace pliant
