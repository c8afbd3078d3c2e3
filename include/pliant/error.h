#pragma once

#include <stdexcept>
#include <string>

namespace pliant {

enum class ErrorKind {
  kRefused,   ///< The answer is no: the model does not accept these shapes.
  kBadInput,  ///< A wrong call, or a file that cannot be used.
  kDevice,    ///< The device or one of its libraries failed, or is missing.
  kInternal,  ///< A fault in pliant.
};

/// Every failure in pliant is one of these. The message names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace pliant
