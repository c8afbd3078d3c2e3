#pragma once

#include <string>
#include <vector>

#include "pliant/contract.h"

namespace pliant::interop {

/// What another tool would make of a model, a profile or a config.
struct Report {
  /// What the tool would refuse.
  std::vector<Problem> problems;
  std::vector<std::string> warnings;
  /// A profile or config that works, in the syntax of the one given. Empty if none was found.
  std::string corrected;
  /// Whether `corrected` says anything other than the one given.
  bool is_changed = false;

  bool ok() const { return problems.empty(); }
};

}  // namespace pliant::interop
