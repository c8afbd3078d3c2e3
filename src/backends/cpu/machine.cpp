#include "backends/cpu/machine.h"

#include <hwy/targets.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <string_view>

#include "base/environment.h"
#include "base/fail.h"
#include "base/parallel.h"

namespace pliant::cpu {
namespace {

void limit_vectors() {
  const std::string widest = variable("PLIANT_CPU_VECTORS");
  if (widest == "avx2") {
    hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
  } else if (widest == "scalar") {
    hwy::DisableTargets(~(HWY_SCALAR | HWY_EMU128));
  } else if (!widest.empty() && widest != "avx512") {
    fail("PLIANT_CPU_VECTORS is '{}'; it may be avx512, avx2 or scalar", widest);
  }
}

int64_t second_level_cache_bytes() {
  constexpr int64_t kSmallest = 256 << 10;
  constexpr int64_t kUsual = 512 << 10;
  constexpr int64_t kLargest = 2 << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return std::clamp(bytes, kSmallest, kLargest);
#endif
  return kUsual;
}

}  // namespace

Machine survey_machine(int threads) {
  constexpr int kMostThreads = 1024;
  if (threads < 0 || threads > kMostThreads)
    fail("{} threads were asked for; the range is 1 to {}", threads, kMostThreads);
  // Packed weights depend on the width, so it is settled once for the process.
  static std::once_flag limited;
  std::call_once(limited, limit_vectors);
  // OpenMP counts the affinity that the process started with, even after it has pinned this thread.
  return {.threads = threads > 0 ? threads : static_cast<int>(usable_cores(omp_get_num_procs())),
          .vectors = vector_target(),
          .cache_floats = second_level_cache_bytes() / static_cast<int64_t>(sizeof(float))};
}

}  // namespace pliant::cpu
