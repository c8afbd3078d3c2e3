#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace pliant::cli {

using Json = nlohmann::ordered_json;

/// One line. File and node names need not be valid UTF-8, so stray bytes become U+FFFD.
inline std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

inline void print_json(const Json& value) { fmt::print("{}", json_text(value)); }

}  // namespace pliant::cli
