#pragma once

#include <vector>

#include "pliant/segment.h"
#include "tasks/folder/findings.h"

namespace pliant {

/// A corner between pixels.
struct Vertex {
  int x = 0;
  int y = 0;
  bool operator==(const Vertex&) const = default;
};
using Polygon = std::vector<Vertex>;

/// The outline of each part of a mask, the largest first, to within a pixel. Holes are filled, and specks below a
/// thousandth of the largest part are dropped. For fewer vertices, an outline may stray further: by `coarseness` times
/// the root of its part's area.
std::vector<Polygon> outlines_of(const Mask& mask, double coarseness = 0);

/// One polygon around all the parts, which are linked by lines of no width.
Polygon joined(const std::vector<Polygon>& parts);
Outline joined(const std::vector<Outline>& parts);

Outline scaled(const Polygon& polygon, double across, double down);
double area_of(const Outline& outline);

}  // namespace pliant
