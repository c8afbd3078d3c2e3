#pragma once

#include <string_view>
#include <vector>

#include "pliant/tensor.h"

// Lists of numbers as people type and paste them.
namespace pliant::cli {

/// Without the blanks and quotation marks at its ends, Unicode's included.
std::string_view trim_blanks(std::string_view text);

/// Reads 1x3x608x456, 1,3,608,456, [1, 3, 608, 456], (1, 3, 608, 456), torch.Size([1, 3, 608, 456]) and the like.
/// "scalar", [] and () have no axes.
Shape parse_shape(std::string_view text);

/// Reads 48,64 or [1.5, -2] in the same spellings.
std::vector<double> parse_values(std::string_view text);

}  // namespace pliant::cli
