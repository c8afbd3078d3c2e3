#include "interop/triton/host.h"

#include "base/fail.h"

namespace pliant::triton {

void check(TritonError* error) {
  if (const Failure failure{error}) fail("{}", TRITONSERVER_ErrorMessage(error));
}

Failure current_failure() noexcept {
  const auto failure = [](ErrorCode code, const char* text) { return Failure(TRITONSERVER_ErrorNew(code, text)); };
  try {
    throw;
  } catch (const Error& error) {
    const bool is_callers = error.kind() == ErrorKind::kRefused || error.kind() == ErrorKind::kBadInput;
    return failure(is_callers ? ErrorCode::kInvalidArgument : ErrorCode::kInternal, error.what());
  } catch (const std::exception& error) {
    return failure(ErrorCode::kInternal, error.what());
  } catch (...) {
    return failure(ErrorCode::kInternal, "a library failed without saying why");
  }
}

std::string json_of(TritonMessage* message) {
  const char* text = nullptr;
  size_t bytes = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  return {text, bytes};
}

void log_to_server(Severity severity, const char* message) noexcept {
  const Failure unheard(TRITONSERVER_LogMessage(severity, "pliant", 0, message));
}

void log_if_failed(TritonError* error) noexcept {
  if (const Failure failure{error}) log_to_server(Severity::kError, TRITONSERVER_ErrorMessage(error));
}

}  // namespace pliant::triton
