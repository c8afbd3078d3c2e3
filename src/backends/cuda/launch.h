#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "plan/expr.h"

// What runs for one step at one shape. It is plain data, made with no GPU: addresses come later.
namespace pliant::cuda {

/// A place in device memory. Whatever it names starts on a multiple of 16 bytes, or more.
struct Pointer {
  enum Kind : uint8_t {
    kNull,
    kBuffer,     // an input, an output or a temporary
    kConstant,   // from Constants
    kWorkspace,  // the step's own scratch memory
    kFault,      // the Faults of kernels/scalar.cuh, which synchronize() reports
  };
  Kind kind = kNull;
  int id = 0;
  int64_t offset = 0;  // in bytes

  static Pointer workspace() { return {kWorkspace}; }
  Pointer operator+(int64_t bytes) const { return {kind, id, offset + bytes}; }
};

struct DeviceSpan {
  char* data = nullptr;
  size_t bytes = 0;
};

/// Where everything lies in one run.
struct Addresses {
  std::span<char* const> buffers;
  std::span<const DeviceSpan> constants;
  char* workspace = nullptr;
  char* fault = nullptr;
  /// The `weights` of the next launch that has any, for a kernel that cares to bring them into the L2 cache.
  DeviceSpan next_weights;

  char* operator()(Pointer pointer) const;
};

/// One argument of a kernel, passed by value.
class Parameter {
 public:
  /// Writes the argument to memory that is zeroed and lies on a multiple of 64 bytes.
  using Writer = std::function<void(const Addresses&, void*)>;

  Parameter(size_t bytes, Writer writer) : bytes_(bytes), writer_(std::move(writer)) {}

  template <typename T>
  static Parameter of(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    return {sizeof(T), [value](const Addresses&, void* out) { std::memcpy(out, &value, sizeof(T)); }};
  }

  static Parameter of(Pointer pointer) {
    return late([pointer](const Addresses& addresses) { return addresses(pointer); });
  }

  /// An argument that holds addresses, such as a struct or a tensor map: `make(addresses)` returns it. It is called
  /// only where there is a GPU, from any thread, and again whenever an address changes.
  template <typename Make>
  static Parameter late(Make make) {
    using T = std::invoke_result_t<Make, const Addresses&>;
    static_assert(std::is_trivially_copyable_v<T>);
    return {sizeof(T), [make = std::move(make)](const Addresses& addresses, void* out) {
              const T value = make(addresses);
              std::memcpy(out, static_cast<const void*>(&value), sizeof(T));
            }};
  }

  size_t bytes() const { return bytes_; }
  void write(const Addresses& addresses, void* out) const { writer_(addresses, out); }

 private:
  size_t bytes_;
  Writer writer_;
};

/// A kernel of ours. On SM90 and later it may start before the kernel ahead of it ends, so every block must pass
/// griddepcontrol.wait before it writes anything, reads anything but constants, or ends.
struct KernelLaunch {
  /// The name of an extern "C" kernel in `source`.
  std::string name;
  /// It may include the files in kernels/ by name. Equal sources are compiled once.
  std::string source;
  std::array<unsigned, 3> grid = {1, 1, 1};
  unsigned threads = 1;
  size_t shared_bytes = 0;  // dynamic
  unsigned cluster = 1;     // blocks along x
  std::vector<Parameter> parameters;
  /// A large constant that it reads, if any.
  Pointer weights;
  /// False for a user's kernel, which does not wait.
  bool may_start_early = true;
};

class Libraries;

/// A call of cuBLASLt or cuDNN.
struct LibraryCall {
  std::string name;
  std::function<void(Libraries&, const Addresses&)> run;
};

using Launch = std::variant<KernelLaunch, LibraryCall>;

struct StepLaunches {
  std::vector<Launch> launches;
  /// Scratch memory that lasts from the first of the launches to the last. It starts with any contents.
  size_t workspace_bytes = 0;
};

}  // namespace pliant::cuda
