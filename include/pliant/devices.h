#pragma once

#include <string>
#include <vector>

namespace pliant {

/// One finding about a back end, such as {"cuDNN", "9.19.0"}.
struct DeviceFact {
  std::string name;
  std::string value;
};

struct BackendReport {
  std::string name;
  bool usable = false;
  /// Why it is not usable, and what would make it so.
  std::string problem;
  std::vector<DeviceFact> facts;
};

/// The devices, libraries and versions that each back end finds on this machine.
std::vector<BackendReport> survey_backends();

}  // namespace pliant
