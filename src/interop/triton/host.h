#pragma once

#include <memory>
#include <string>

#include "interop/triton/triton_api.h"

// Calling the Triton server that loaded this library, and being called by it.
namespace pliant::triton {

struct DeleteError {
  void operator()(TritonError* error) const { TRITONSERVER_ErrorDelete(error); }
};
using Failure = std::unique_ptr<TritonError, DeleteError>;

/// Throws Error for an error that is not null, and frees it.
void check(TritonError* error);
/// The exception being handled. What the caller got wrong is an invalid argument, which HTTP gives as 400.
Failure current_failure() noexcept;

/// No exception may pass into the server.
template <typename Work>
Failure guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

/// The result of a getter of the form `error get(object, &result)`.
template <typename Object, typename Result>
Result ask(TritonError* (*getter)(Object*, Result*), Object* object) {
  Result result{};
  check(getter(object, &result));
  return result;
}

std::string json_of(TritonMessage* message);

void log_to_server(Severity severity, const char* message) noexcept;
/// For an error that nobody is left to hear of.
void log_if_failed(TritonError* error) noexcept;

}  // namespace pliant::triton
