#include "base/onnx_type.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <variant>

namespace pliant {
namespace {

/// By code: the type, or the name of one that pliant lacks.
constexpr auto kTypes = std::to_array<std::variant<DType, std::string_view>>(
    {"undefined", DType::kF32,  DType::kU8,   DType::kI8,     DType::kU16,      DType::kI16,  DType::kI32,
     DType::kI64, "string",     DType::kBool, DType::kF16,    DType::kF64,      DType::kU32,  DType::kU64,
     "complex64", "complex128", DType::kBF16, "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"});

bool is_listed(int64_t code) { return code >= 0 && code < std::ssize(kTypes); }

}  // namespace

int64_t onnx_type_code(DType type) {
  return std::ranges::find(kTypes, decltype(kTypes)::value_type(type)) - kTypes.begin();
}

std::optional<DType> find_onnx_type(int64_t code) {
  const DType* type = is_listed(code) ? std::get_if<DType>(&kTypes.at(static_cast<size_t>(code))) : nullptr;
  return type != nullptr ? std::optional(*type) : std::nullopt;
}

std::string onnx_type_name(int64_t code) {
  if (!is_listed(code)) return "type " + std::to_string(code);
  const std::optional<DType> type = find_onnx_type(code);
  return std::string(type ? name_of(*type) : std::get<std::string_view>(kTypes.at(static_cast<size_t>(code))));
}

}  // namespace pliant
