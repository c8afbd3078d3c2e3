#include "serve/kserve/tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/element.h"
#include "base/fail.h"
#include "base/fail_again.h"
#include "serve/models/config.h"

namespace pliant::serve {
namespace {

constexpr size_t kMostAxes = 64;

bool is_signed(DType type) {
  return type == DType::kI8 || type == DType::kI16 || type == DType::kI32 || type == DType::kI64;
}

}  // namespace

InputHeader read_header(std::string name, std::string_view datatype, Shape shape) {
  const std::optional<DType> type = datatype_named(datatype);
  if (!type) {
    fail("the datatype of '{}' must be BOOL, INT8 to INT64, UINT8 to UINT64, FP16, BF16, FP32 or FP64, not '{}'", name,
         datatype);
  }
  if (shape.size() > kMostAxes) fail("the shape of '{}' has {} axes", name, shape.size());
  size_t bytes = 0;
  try {
    bytes = static_cast<size_t>(element_count(shape)) * size_of(*type);
  } catch (const Error& error) {
    fail_again(error, "the input '{}' cannot be read: {}", name, error.what());
  }
  return {std::move(name), *type, std::move(shape), bytes};
}

Tensor tensor_of_bytes(const InputHeader& input, std::string_view bytes, std::shared_ptr<const void> owner) {
  if (bytes.size() != input.bytes) {
    fail("'{}' is {} of shape {}, which takes {} bytes, but {} were sent", input.name, datatype_name(input.type),
         to_string(input.shape), input.bytes, bytes.size());
  }
  if (input.type == DType::kBool && std::ranges::any_of(bytes, [](unsigned char byte) { return byte > 1; })) {
    fail("'{}' is BOOL, so each of its bytes must be 0 or 1", input.name);
  }
  return {input.type, input.shape, const_cast<char*>(bytes.data()), std::move(owner)};
}

void Elements::add(double value) { add(kReal, std::bit_cast<uint64_t>(value)); }

double Elements::real_at(size_t index) const {
  if (kinds_[index] == kReal) return std::bit_cast<double>(bits_[index]);
  return kinds_[index] == kNatural ? static_cast<double>(bits_[index])
                                   : static_cast<double>(static_cast<int64_t>(bits_[index]));
}

uint64_t Elements::whole_at(size_t index, const InputHeader& input) const {
  const double real = real_at(index);
  const bool is_exact = kinds_[index] != kReal || (real == std::trunc(real) && std::abs(real) <= 0x1p53);
  const uint64_t bits = kinds_[index] == kReal ? static_cast<uint64_t>(truncate_to_integer(real)) : bits_[index];
  const size_t width = input.type == DType::kBool ? 1 : 8 * size_of(input.type) - (is_signed(input.type) ? 1 : 0);
  const uint64_t most = UINT64_MAX >> (64 - width);
  if (is_exact && (real < 0 ? is_signed(input.type) && ~bits <= most : bits <= most)) return bits;
  fail("element {} of '{}' is {}, which {} cannot hold", index, input.name, real, datatype_name(input.type));
}

Tensor Elements::tensor(const InputHeader& input) const {
  if (bits_.size() * size_of(input.type) != input.bytes) {
    fail("'{}' has the shape {}, which holds {} elements, but {} were sent", input.name, to_string(input.shape),
         element_count(input.shape), bits_.size());
  }
  Tensor tensor(input.type, input.shape);
  for (size_t i = 0; i < bits_.size(); ++i) {
    const auto index = static_cast<int64_t>(i);
    is_float(input.type) ? write_real(input.type, tensor.data(), index, real_at(i))
                         : write_integer(input.type, tensor.data(), index, static_cast<int64_t>(whole_at(i, input)));
  }
  return tensor;
}

void add_input(Inference& request, const std::string& name, Tensor tensor) {
  if (!request.inputs.emplace(name, std::move(tensor)).second) fail("the input '{}' is given twice", name);
}

void set_request_parameter(Inference& request, std::string_view name, int64_t value) {
  if (name != "priority" && name != "timeout") return;
  if (value < 0) fail("the parameter '{}' cannot be {}", name, value);
  if (name == "priority") request.priority = static_cast<uint64_t>(value);
  if (name == "timeout") request.timeout = std::chrono::microseconds(value);
}

void check_tensor_parameter(std::string_view name) {
  if (name == "shared_memory_region") fail("this server has no shared memory: send the tensors with the request");
}

}  // namespace pliant::serve
