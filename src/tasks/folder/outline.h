#pragma once

#include <vector>

#include "pliant/segment.h"

namespace pliant {

/// A corner between pixels.
struct Vertex {
  int x = 0;
  int y = 0;
  bool operator==(const Vertex&) const = default;
};
using Polygon = std::vector<Vertex>;

/// The outline of each part of a mask, the largest first, to within a pixel. Holes are filled, and specks below a
/// thousandth of the largest part are dropped.
std::vector<Polygon> outlines_of(const Mask& mask);

/// One polygon around all the parts, which are linked by lines of no width.
Polygon joined(const std::vector<Polygon>& parts);

}  // namespace pliant
