#pragma once

#include <string>
#include <string_view>

namespace pliant::serve {

/// Undoes the Content-Encoding "gzip" or "deflate". Throws a 415 for another, a 400 for a damaged body, and a 413 once
/// the result passes `max_bytes`.
std::string inflated(std::string_view body, std::string_view encoding, size_t max_bytes);

}  // namespace pliant::serve
