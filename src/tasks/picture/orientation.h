#pragma once

#include <string_view>

#include "pliant/picture.h"

namespace pliant {

/// Turns and mirrors a picture as its EXIF block says. A block that is empty or damaged changes nothing.
Picture upright(Picture stored, std::string_view exif);
/// Whether that swaps its width and height.
bool lies_sideways(std::string_view exif);

}  // namespace pliant
