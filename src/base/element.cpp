#include "base/element.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/half.h"

namespace pliant {
namespace {

template <typename T>
T read(const void* data, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

template <typename T>
void write(void* data, int64_t index, T value) {
  std::memcpy(static_cast<char*>(data) + index * static_cast<int64_t>(sizeof(T)), &value, sizeof(T));
}

}  // namespace

int64_t truncate_to_integer(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

double read_real(DType type, const void* data, int64_t index) {
  switch (type) {
    case DType::kF32: return read<float>(data, index);
    case DType::kF64: return read<double>(data, index);
    case DType::kF16: return half_to_float(read<uint16_t>(data, index));
    case DType::kBF16: return bfloat_to_float(read<uint16_t>(data, index));
    case DType::kU64: return static_cast<double>(read<uint64_t>(data, index));
    default: return static_cast<double>(read_integer(type, data, index));
  }
}

int64_t read_integer(DType type, const void* data, int64_t index) {
  switch (type) {
    case DType::kBool: return read<uint8_t>(data, index) != 0 ? 1 : 0;
    case DType::kU8: return read<uint8_t>(data, index);
    case DType::kI8: return read<int8_t>(data, index);
    case DType::kU16: return read<uint16_t>(data, index);
    case DType::kI16: return read<int16_t>(data, index);
    case DType::kU32: return read<uint32_t>(data, index);
    case DType::kI32: return read<int32_t>(data, index);
    case DType::kU64:
    case DType::kI64: return read<int64_t>(data, index);
    default: return truncate_to_integer(read_real(type, data, index));
  }
}

void write_real(DType type, void* data, int64_t index, double value) {
  switch (type) {
    case DType::kF32: return write(data, index, static_cast<float>(value));
    case DType::kF64: return write(data, index, value);
    case DType::kF16: return write(data, index, float_to_half(static_cast<float>(value)));
    case DType::kBF16: return write(data, index, float_to_bfloat(static_cast<float>(value)));
    case DType::kBool: return write<uint8_t>(data, index, value != 0 ? 1 : 0);
    default: return write_integer(type, data, index, truncate_to_integer(value));
  }
}

void write_integer(DType type, void* data, int64_t index, int64_t value) {
  switch (type) {
    case DType::kBool: return write<uint8_t>(data, index, value != 0 ? 1 : 0);
    case DType::kU8:
    case DType::kI8: return write(data, index, static_cast<uint8_t>(value));
    case DType::kU16:
    case DType::kI16: return write(data, index, static_cast<uint16_t>(value));
    case DType::kU32:
    case DType::kI32: return write(data, index, static_cast<uint32_t>(value));
    case DType::kU64:
    case DType::kI64: return write(data, index, value);
    default: return write_real(type, data, index, static_cast<double>(value));
  }
}

}  // namespace pliant
