#pragma once

#include <string_view>
#include <vector>

#include "pliant/segment.h"

namespace pliant {

/// Reads prompts as people type or paste them from JSON, Python or NumPy. Either text may be empty.
///   boxes:  [[x1, y1, x2, y2], ...], or one box by itself
///   points: [[x, y], [x, y, 0], ...] for one object, or a list of such lists for several; a 0 marks the background
/// With both, each box goes with the list of points in its place.
std::vector<Prompt> parse_prompts(std::string_view boxes, std::string_view points);

/// Clips boxes to a picture, and gives a lone previous mask its own box. Throws for a prompt that is empty, inverted or
/// outside it.
std::vector<Prompt> fit_prompts(std::vector<Prompt> prompts, int width, int height);

}  // namespace pliant
