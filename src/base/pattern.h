#pragma once

#include <string_view>

namespace pliant {

/// Whether all of `text` matches `pattern`, in which * stands for any run of characters and ? for any one.
bool matches_pattern(std::string_view text, std::string_view pattern);

}  // namespace pliant
