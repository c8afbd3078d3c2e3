#pragma once

#include <string>

#include "pliant/error.h"

namespace pliant {

/// The machine or the build has no such device. Any other failure to open one is worth a warning.
class AbsentDevice : public Error {
 public:
  explicit AbsentDevice(const std::string& message) : Error(ErrorKind::kDevice, message) {}
};

}  // namespace pliant
