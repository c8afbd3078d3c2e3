#include "interop/onnxruntime/host_api.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/onnx_type.h"
#include "base/text.h"

namespace pliant::ort {
namespace {

const OrtApi* host = nullptr;
std::array<int64_t, 2> host_release{};

}  // namespace

bool connect(const OrtApiBase& base) {
  host = base.GetApi(kApiVersion);
  const std::vector<std::string_view> numbers = split(base.GetVersionString(), '.');
  for (size_t i = 0; i < std::min(numbers.size(), host_release.size()); ++i)
    host_release[i] = whole_number(numbers[i]).value_or(0);
  return host != nullptr;
}

const OrtApi& api() { return *host; }

bool passes_captures() { return host_release >= std::array<int64_t, 2>{1, 32}; }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, decltype(api().ReleaseStatus)> owned(status, api().ReleaseStatus);
  fail("ONNX Runtime says: {}", api().GetErrorMessage(status));
}

OrtStatus* current_failure() noexcept {
  // Not ORT_EP_FAIL, on which the Python session quietly makes itself again without this provider.
  try {
    throw;
  } catch (const Error& error) {
    const bool is_callers = error.kind() == ErrorKind::kRefused || error.kind() == ErrorKind::kBadInput;
    return api().CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return api().CreateStatus(ORT_FAIL, "a library failed without saying why");
  }
}

Tensor view_of(const OrtValue* value) {
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(api().ReleaseTensorTypeAndShapeInfo)> info(
      ask(api().GetTensorTypeAndShape, value), api().ReleaseTensorTypeAndShapeInfo);
  const ONNXTensorElementDataType code = ask(api().GetTensorElementType, info.get());
  const std::optional<DType> type = find_onnx_type(code);
  if (!type) fail("pliant does not support {} tensors", onnx_type_name(code));
  return {*type, ask_list(api().GetDimensionsCount, api().GetDimensions, info.get()),
          const_cast<void*>(ask(api().GetTensorData, value))};
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  std::copy_n(static_cast<const char*>(tensor.data()), tensor.bytes(), static_cast<char*>(copy.data()));
  return copy;
}

void log_to(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  check(api().Logger_LogMessage(logger, level, message.c_str(), "pliant", 0, "provider"));
}

}  // namespace pliant::ort
