#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "pliant/tensor.h"

// Calling the ONNX Runtime that loaded this library, and being called by it.
namespace pliant::ort {

/// That of ONNX Runtime 1.24. Later releases keep it.
constexpr uint32_t kApiVersion = 24;

/// False if the host is older than that.
bool connect(const OrtApiBase& base);
const OrtApi& api();
/// Whether the host gives a fused node the values that only the bodies of its Ifs and Loops read. 1.24 does not, and
/// 1.32 does.
bool passes_captures();

/// Throws Error for a status that is not null, and frees it.
void check(OrtStatus* status);
/// The exception being handled, as a status.
OrtStatus* current_failure() noexcept;

/// No exception may pass into the host.
template <typename Work>
OrtStatus* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

/// The result of a getter of the form `status get(object, &result)`.
template <typename Object, typename Result>
Result ask(OrtStatus* (*getter)(const Object*, Result*) noexcept, const std::type_identity_t<Object>* object) {
  Result result{};
  check(getter(object, &result));
  return result;
}

/// The result of a pair of getters, of which one counts and the other fills an array.
template <typename Object, typename Item>
std::vector<Item> ask_list(OrtStatus* (*count)(const Object*, size_t*) noexcept,
                           OrtStatus* (*fill)(const Object*, Item*, size_t) noexcept,
                           const std::type_identity_t<Object>* object) {
  std::vector<Item> items(ask(count, object));
  check(fill(object, items.data(), items.size()));
  return items;
}

/// Over the value's own memory. Throws for a type that pliant does not have.
Tensor view_of(const OrtValue* value);
Tensor copy_of(const Tensor& tensor);

void log_to(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message);

}  // namespace pliant::ort
