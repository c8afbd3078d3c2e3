#pragma once

namespace pliant {

/// In pixels from the picture's top left corner.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
  bool operator==(const Box&) const = default;
};

}  // namespace pliant
