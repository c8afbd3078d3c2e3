#pragma once

#include <vector>

#include "tasks/compare/comparison.h"

namespace pliant {

/// A change to the subject's options that was run, and brought every output within its tolerance.
struct Cure {
  Precision precision = Precision::kFp32;
  /// All of the patterns, with those that the subject had.
  std::vector<std::string> keep_fp32;
  /// That of the output that is most off.
  double error = 0;
};

/// Tries fp32 for the nodes at fault, and bf16 for an overflow; failing both, fp32 throughout. The likely fastest is
/// first. It finds none if the subject is in fp32 already.
std::vector<Cure> find_cures(Comparison& comparison, const Parting& first);

}  // namespace pliant
