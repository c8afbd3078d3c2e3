#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace pliant::cpu {

/// The process's read-only mappings of files, as they were when this was made.
class MappedFiles {
 public:
  MappedFiles();

  /// If these bytes lie in such a mapping, gives its pages back to the system. They stay readable: the system finds
  /// them in the file again. Any other memory is left alone. The bytes must be older than this object.
  void release(const void* data, size_t bytes) const;

 private:
  std::vector<std::pair<uintptr_t, uintptr_t>> ranges_;
};

}  // namespace pliant::cpu
