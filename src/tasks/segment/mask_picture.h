#pragma once

#include <string>
#include <string_view>

#include "pliant/segment.h"

namespace pliant {

/// The mask that a picture's file shows, by its colours or by its transparency. `path` is for messages.
Mask decode_mask_picture(std::string_view bytes, const std::string& path);

}  // namespace pliant
