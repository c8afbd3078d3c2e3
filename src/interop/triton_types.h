#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pliant/tensor.h"

// The names of element types in Triton and KServe.
namespace pliant::interop {

/// "FP32", as a request spells it.
inline std::string_view triton_type_name(DType type) {
  constexpr std::string_view kNames[] = {"BOOL",   "UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32",
                                         "UINT64", "INT64", "FP16", "BF16",   "FP32",  "FP64"};
  return kNames[static_cast<size_t>(type)];
}

/// "TYPE_FP32", as config.pbtxt spells it.
inline std::string config_type_name(DType type) { return "TYPE_" + std::string(triton_type_name(type)); }

/// From a request's spelling.
inline std::optional<DType> triton_type_named(std::string_view name) {
  for (int type = 0; type <= static_cast<int>(DType::kF64); ++type) {
    if (triton_type_name(static_cast<DType>(type)) == name) return static_cast<DType>(type);
  }
  return std::nullopt;
}

}  // namespace pliant::interop
