#pragma once

#include <cstddef>
#include <string>

namespace pliant::cuda {

/// What planning needs to know about a GPU. Tests make one up, with no GPU.
struct Target {
  /// Ten times the compute capability: 75, 87, 90.
  int sm = 90;
  int multiprocessors = 132;
  /// The most shared memory that one block may ask for.
  size_t shared_bytes = 227 << 10;

  bool is_hopper() const { return sm == 90; }
  bool has_dependent_launch() const { return sm >= 90; }

  static Target t4() { return {75, 40, 64 << 10}; }
  static Target orin() { return {87, 16, 163 << 10}; }
  static Target h100() { return {}; }
};

/// Settings for testing, from the PLIANT_CUDA_* variables that docs/cuda.md lists.
struct Switches {
  /// Plans as for an older GPU: 75 or 87. The kernels are still compiled for the real one.
  int plan_for_sm = 0;
  /// Names of implementations to pass over, with commas between them. A name's first letters are enough.
  std::string skip;
  bool graphs = true;
  bool dependent_launch = true;
  /// Whether independent steps may run side by side in a graph.
  bool branches = true;
  /// A folder that gets each kernel's source and cubin.
  std::string dump;

  static Switches from_environment();
};

}  // namespace pliant::cuda
