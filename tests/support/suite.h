#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "support/network.h"

namespace pliant::testing {

/// A small network that every back end must get right.
struct SuiteCase {
  std::string name;
  /// Returns the outputs.
  std::function<std::vector<std::string>(Network&)> build;
  /// For each run, a shape for each input.
  std::vector<std::vector<Shape>> runs;

  Model model() const;
};

inline std::ostream& operator<<(std::ostream& out, const SuiteCase& test) { return out << test.name; }

const std::vector<SuiteCase>& suite();
const SuiteCase& suite_case(const std::string& name);

}  // namespace pliant::testing
