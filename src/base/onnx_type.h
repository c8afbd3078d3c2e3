#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pliant/tensor.h"

// ONNX's numbers for element types, which engine files and the C interface use too, and the names of its own domain.
namespace pliant {

int64_t onnx_type_code(DType type);
/// Nothing for a type that pliant does not have.
std::optional<DType> find_onnx_type(int64_t code);
/// For a refusal: "float8e5m2", "string", or "type 99" for a number that ONNX had not given out.
std::string onnx_type_name(int64_t code);

inline bool is_standard_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

}  // namespace pliant
