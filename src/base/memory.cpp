#include "base/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/fail.h"

namespace pliant {

std::shared_ptr<void> allocate_host(size_t bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kCacheLine, bytes == 0 ? 1 : bytes) != 0) {
    fail_device("out of host memory: {:.1f} MB could not be allocated", static_cast<double>(bytes) / 1e6);
  }
  if (large) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // advice only: fewer TLB misses
  return {memory, std::free};
}

}  // namespace pliant
