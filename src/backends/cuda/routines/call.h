#pragma once

#include <string>

#include "backends/cuda/implementation.h"
#include "base/rounding.h"
#include "plan/algorithm.h"

// The launches of each algorithm.
namespace pliant::cuda {

struct DeviceArray {
  Pointer data;
  DType type = DType::kF32;
  Shape shape;
};

/// One Routine at one shape, and its launches so far.
struct RoutineCall {
  const Target& target;
  std::vector<DeviceArray> operands;
  std::vector<DeviceArray> results;
  StepLaunches step;

  /// Scratch memory for `count` elements.
  Pointer reserve(int64_t count, size_t element_bytes);

  /// Adds a launch unless it has no blocks. Each argument must have the size of its parameter.
  template <typename... Arguments>
  void launch(const std::string& name, const std::string& source, std::array<int64_t, 2> blocks, int64_t threads,
              size_t shared_bytes, const Arguments&... arguments) {
    if (blocks[0] == 0 || blocks[1] == 0) return;
    step.launches.emplace_back(KernelLaunch{.name = name,
                                            .source = source,
                                            .grid = {unsigned_size(blocks[0]), unsigned_size(blocks[1]), 1},
                                            .threads = unsigned_size(threads),
                                            .shared_bytes = shared_bytes,
                                            .parameters = {Parameter::of(arguments)...}});
  }

 private:
  static unsigned unsigned_size(int64_t size);
};

/// Throws for a size beyond 32 bits.
int small_size(int64_t size);
/// A kernel's source: the type Number, any other `definitions`, and then a file of kernels/.
std::string routine_source(std::string_view file, DType number, const std::string& definitions = "");

void add_launches(const Sort& sort, RoutineCall& call);
void add_launches(const Scan& scan, RoutineCall& call);
void add_launches(const Scatter& scatter, RoutineCall& call);
void add_launches(const Suppression& suppression, RoutineCall& call);
void add_launches(const Recurrence& recurrence, RoutineCall& call);
void add_launches(const Determinant& determinant, RoutineCall& call);
void add_launches(const RegionPooling& pooling, RoutineCall& call);
void add_launches(const BitCopy& copy, RoutineCall& call);
void add_launches(const Report& report, RoutineCall& call);
void add_launches(const UserKernel& kernel, RoutineCall& call);

/// `wanted` and `counts` may be null. `order` has `kept` positions for each row of the keys.
void add_sort(RoutineCall& call, const DeviceArray& keys, Pointer wanted, bool descending, int64_t kept, Pointer order,
              Pointer counts);

}  // namespace pliant::cuda
