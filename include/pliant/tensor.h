#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace pliant {

enum class DType : uint8_t { kBool, kU8, kI8, kU16, kI16, kU32, kI32, kU64, kI64, kF16, kBF16, kF32, kF64 };

size_t size_of(DType type);
/// NumPy's spelling: "float32", "int64", "bool".
std::string_view name_of(DType type);
constexpr bool is_float(DType type) { return type >= DType::kF16; }

template <typename T>
constexpr DType dtype_of() {
  using U = std::remove_const_t<T>;
  static_assert(std::is_arithmetic_v<U> && sizeof(U) <= 8, "not an element type");
  if (std::is_same_v<U, bool>) return DType::kBool;
  if (std::is_floating_point_v<U>) return sizeof(U) == 4 ? DType::kF32 : DType::kF64;
  if (sizeof(U) == 1) return std::is_signed_v<U> ? DType::kI8 : DType::kU8;
  if (sizeof(U) == 2) return std::is_signed_v<U> ? DType::kI16 : DType::kU16;
  if (sizeof(U) == 4) return std::is_signed_v<U> ? DType::kI32 : DType::kU32;
  return std::is_signed_v<U> ? DType::kI64 : DType::kU64;
}

using Shape = std::vector<int64_t>;
/// Shapes by input or output name.
using Shapes = std::map<std::string, Shape>;

/// Throws for a negative size or a count that overflows.
int64_t element_count(const Shape& shape);
/// "1x3x608x456", or "scalar".
std::string to_string(const Shape& shape);

/// Where a tensor's memory is.
struct Location {
  enum Kind : uint8_t { kHost, kCuda };
  Kind kind = kHost;
  int index = 0;
  bool operator==(const Location&) const = default;
};

/// A dense row-major array. Copies share their memory.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates uninitialised host memory.
  Tensor(DType type, Shape shape);
  /// Wraps memory without copying it. `owner`, if given, keeps the memory alive.
  Tensor(DType type, Shape shape, void* data, std::shared_ptr<const void> owner = nullptr, Location location = {});

  /// Copies `values` into a new host tensor.
  template <typename T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor result(dtype_of<T>(), std::move(shape));
    result.expect_count(values.size());
    T* out = result.values<T>().data();
    for (const T value : values) *out++ = value;
    return result;
  }

  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  Location location() const { return location_; }
  int64_t count() const { return count_; }
  size_t bytes() const { return static_cast<size_t>(count_) * size_of(type_); }
  void* data() const { return data_; }

  /// The elements of a host tensor. Throws if `T` is not its type.
  template <typename T>
  std::span<T> values() const {
    expect_host(dtype_of<T>());
    return {static_cast<T*>(data_), static_cast<size_t>(count_)};
  }

  /// The same memory under another shape with as many elements.
  Tensor reshaped(Shape shape) const;
  /// A host tensor's values in another type; the tensor itself if it has that type already.
  Tensor converted(DType type) const;

 private:
  void expect_host(DType type) const;
  void expect_count(size_t count) const;

  DType type_ = DType::kF32;
  Location location_;
  Shape shape_{0};
  int64_t count_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// Tensors by input or output name.
using Tensors = std::map<std::string, Tensor>;

}  // namespace pliant
