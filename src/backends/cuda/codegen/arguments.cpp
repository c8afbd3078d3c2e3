#include "backends/cuda/codegen/arguments.h"

#include <fmt/core.h>

#include "backends/cuda/divisor.h"
#include "base/rounding.h"

namespace pliant::cuda {

std::string format_of(DType storage) {
  switch (storage) {
    case DType::kBool: return "Boolean";
    case DType::kU8: return "Integer<unsigned char>";
    case DType::kI8: return "Integer<signed char>";
    case DType::kU16: return "Integer<unsigned short>";
    case DType::kI16: return "Integer<short>";
    case DType::kU32: return "Integer<unsigned>";
    case DType::kI32: return "Integer<int>";
    case DType::kU64:
    case DType::kI64: return "Integer<Int64>";
    case DType::kF16: return "Half";
    case DType::kBF16: return "BFloat";
    case DType::kF32: return "Single";
    case DType::kF64: return "Double";
  }
  return "";
}

std::string ArgumentList::add(Field field) {
  // Constants that happen to be equal stay apart, since in the next step they may not be.
  if (field.kind <= Kind::kFault || !field.dim.is_constant()) {
    for (const Field& known : fields_) {
      if (known.kind == field.kind && known.dim == field.dim && known.buffer == field.buffer) return known.name;
    }
  }
  field.name += std::to_string(fields_.size());
  return fields_.emplace_back(std::move(field)).name;
}

std::string ArgumentList::array(BufferId buffer, DType storage) {
  return add({Kind::kArray, 0, buffer, fmt::format("Array<{}>", format_of(storage)), "array"});
}

std::string ArgumentList::fault() { return add({Kind::kFault, 0, -1, "Faults*", "fault"}); }
std::string ArgumentList::index(Dim dim) { return add({Kind::kIndex, dim, -1, "Index", "size"}); }
std::string ArgumentList::integer(Dim dim) { return add({Kind::kInteger, dim, -1, "Int64", "integer"}); }
std::string ArgumentList::real(Dim dim) { return add({Kind::kReal, dim, -1, "double", "real"}); }
std::string ArgumentList::divisor(Dim dim) { return add({Kind::kDivisor, dim, -1, "Divisor", "divisor"}); }

std::string ArgumentList::declarations() const {
  std::string text;
  for (const Field& field : fields_) text += fmt::format("  {} {};\n", field.type, field.name);
  return text;
}

Parameter ArgumentList::bind(Sizes& sizes, Constants& constants, Pointer result) const {
  std::string bytes;
  std::vector<std::pair<size_t, Pointer>> pointers;
  const auto align = [&](size_t alignment) { bytes.resize(round_up(bytes.size(), alignment)); };
  const auto append = [&]<typename T>(const T& value) {
    align(alignof(T));
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  };
  const auto append_pointer = [&](Pointer pointer) {
    append(uint64_t{0});
    pointers.emplace_back(bytes.size() - sizeof(uint64_t), pointer);
  };

  for (const Field& field : fields_) {
    if (field.kind == Kind::kArray) {
      append_pointer(field.buffer == kResultBuffer ? result : constants.buffer(field.buffer));
    } else if (field.kind == Kind::kFault) {
      append_pointer({Pointer::kFault});
    } else if (field.kind == Kind::kDivisor) {
      append(divisor_of(sizes(field.dim)));
    } else if (field.kind == Kind::kIndex && !wide_) {
      append(static_cast<int32_t>(sizes(field.dim)));
    } else {
      append(sizes(field.dim));  // a real Dim's value is the bits of a double
    }
  }
  align(sizeof(uint64_t));

  const size_t size = bytes.size();
  return {size, [bytes = std::move(bytes), pointers = std::move(pointers)](const Addresses& addresses, void* out) {
            std::memcpy(out, bytes.data(), bytes.size());
            for (const auto& [offset, pointer] : pointers) {
              const char* address = addresses(pointer);
              std::memcpy(static_cast<char*>(out) + offset, static_cast<const void*>(&address), sizeof(address));
            }
          }};
}

}  // namespace pliant::cuda
