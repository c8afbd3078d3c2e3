#include "backends/cpu/mapped_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

namespace pliant::cpu {

MappedFiles::MappedFiles() {
  // smaps, not maps: a private mapping that was once written to has "Anonymous" pages, which dropping would lose.
  std::ifstream maps("/proc/self/smaps");
  std::pair<uintptr_t, uintptr_t> range;
  bool is_read_only_file = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.starts_with("Anonymous:")) {
      if (is_read_only_file && line.ends_with(" 0 kB")) ranges_.push_back(range);
    } else if (line.find('-') < line.find(' ')) {
      char dash = 0;
      std::string rights;
      std::string offset;
      std::string device;
      uint64_t inode = 0;
      std::istringstream(line) >> std::hex >> range.first >> dash >> range.second >> rights >> offset >> device >>
          std::dec >> inode;
      is_read_only_file = rights.starts_with("r--") && inode != 0;
    }
  }
}

void MappedFiles::release(const void* data, size_t bytes) const {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto begin = reinterpret_cast<uintptr_t>(data);
  for (const auto& [first, end] : ranges_) {
    // The whole mapping goes, because reading a page also maps its neighbours, which may have been released already.
    if (begin >= first && begin + bytes <= end && bytes >= page)
      madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
  }
}

}  // namespace pliant::cpu
