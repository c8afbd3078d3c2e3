#include "pliant/tensor.h"

#include <array>
#include <cstring>

#include "base/element.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/memory.h"

namespace pliant {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;
};

constexpr std::array<TypeFacts, 13> kTypes{{{"bool", 1},
                                            {"uint8", 1},
                                            {"int8", 1},
                                            {"uint16", 2},
                                            {"int16", 2},
                                            {"uint32", 4},
                                            {"int32", 4},
                                            {"uint64", 8},
                                            {"int64", 8},
                                            {"float16", 2},
                                            {"bfloat16", 2},
                                            {"float32", 4},
                                            {"float64", 8}}};

// Leaves room for the count in bytes, and for sums of such counts.
constexpr int64_t kMostElements = int64_t{1} << 48;

}  // namespace

size_t size_of(DType type) { return kTypes.at(static_cast<size_t>(type)).size; }

std::string_view name_of(DType type) { return kTypes.at(static_cast<size_t>(type)).name; }

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", to_string(shape));
    empty = empty || size == 0;
    if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > kMostElements)) {
      fail("a tensor of shape {} is too large to exist", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  if (shape.empty()) return "scalar";
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

Tensor::Tensor(DType type, Shape shape) : type_(type), shape_(std::move(shape)), count_(element_count(shape_)) {
  std::shared_ptr<void> memory = allocate_host(bytes());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType type, Shape shape, void* data, std::shared_ptr<const void> owner, Location location)
    : type_(type),
      location_(location),
      shape_(std::move(shape)),
      count_(element_count(shape_)),
      data_(data),
      owner_(std::move(owner)) {
  if (data == nullptr && count_ > 0) fail("a tensor of shape {} was given a null pointer", to_string(shape_));
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result(type_, std::move(shape), data_, owner_, location_);
  result.expect_count(static_cast<size_t>(count_));
  return result;
}

Tensor Tensor::converted(DType type) const {
  if (type == type_) return *this;
  expect_host(type_);
  Tensor result(type, shape_);
  // All of a model's weights pass through here.
  const auto narrow_each = [&](auto round) {
    auto* out = static_cast<uint16_t*>(result.data_);
    for (int64_t i = 0; i < count_; ++i) {
      float value = 0;
      std::memcpy(&value, static_cast<const char*>(data_) + 4 * i, 4);
      out[i] = round(value);
    }
  };
  if (type_ == DType::kF32 && type == DType::kF16) {
    narrow_each([](float value) { return float_to_half(value); });
  } else if (type_ == DType::kF32 && type == DType::kBF16) {
    narrow_each([](float value) { return float_to_bfloat(value); });
  } else if (is_float(type_) || is_float(type)) {
    for (int64_t i = 0; i < count_; ++i) write_real(type, result.data_, i, read_real(type_, data_, i));
  } else {
    for (int64_t i = 0; i < count_; ++i) write_integer(type, result.data_, i, read_integer(type_, data_, i));
  }
  return result;
}

void Tensor::expect_host(DType type) const {
  if (location_.kind != Location::kHost) fail("this tensor is on the GPU: copy it with Engine::to_host first");
  if (type != type_) fail("a {} tensor cannot be read as {}", name_of(type_), name_of(type));
}

void Tensor::expect_count(size_t count) const {
  if (count != static_cast<size_t>(count_)) {
    fail("the shape {} holds {} elements, not {}", to_string(shape_), count_, count);
  }
}

}  // namespace pliant
