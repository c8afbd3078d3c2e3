#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The releases of TensorRT that pliant knows, and the operators that each one reads.
namespace pliant::interop {

enum class Release : uint8_t { kV84, kV86, kV10 };

/// From "tensorrt-8.4". Throws for a release that pliant does not know.
Release release_named(const std::string& name);
/// A sentence that says where the findings come from.
std::string source_of(Release release);

/// "8.4".
std::string_view version_of(Release release);
int top_opset(Release release);
/// Nothing if no release has the operator.
std::optional<Release> first_release_with(const std::string& op);

}  // namespace pliant::interop
