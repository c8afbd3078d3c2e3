#pragma once

#include <fmt/core.h>

#include <exception>
#include <stdexcept>
#include <string>

namespace pliant::serve {

/// A refusal with its own HTTP status.
class StatusError : public std::runtime_error {
 public:
  StatusError(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const noexcept { return status_; }

 private:
  int status_;
};

template <typename... Args>
[[noreturn]] void fail_with(int status, fmt::format_string<Args...> format, Args&&... args) {
  throw StatusError(status, fmt::vformat(format, fmt::make_format_args(args...)));
}

struct Failure {
  int status = 500;
  std::string message;
};

/// A StatusError keeps its status. Refused shapes and bad input are 400, a failed device or a lack of memory 503, and
/// all else 500.
Failure failure_of(const std::exception_ptr& error);

}  // namespace pliant::serve
