#pragma once

#include <algorithm>

#include "pliant/box.h"

namespace pliant {

inline float area(const Box& box) { return std::max(box.x2 - box.x1, 0.0F) * std::max(box.y2 - box.y1, 0.0F); }

/// Intersection over union. It is 0 for boxes that share no area.
inline float overlap(const Box& a, const Box& b) {
  const float shared = area({std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)});
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

}  // namespace pliant
