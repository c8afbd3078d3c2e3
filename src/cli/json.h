#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace pliant::cli {

using Json = nlohmann::ordered_json;

/// Writes one line to standard output. File and node names need not be valid UTF-8, so stray bytes become U+FFFD.
inline void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace pliant::cli
