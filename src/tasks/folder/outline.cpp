#include "tasks/folder/outline.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace pliant {
namespace {

/// In pixels. With much less, the steps of a slanting edge keep their corners.
constexpr double kTolerance = 0.9;
constexpr int64_t kSpeckRatio = 1000;
/// Clockwise, from the right.
constexpr std::array<Vertex, 4> kSteps{{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}};

enum Cell : uint8_t { kOff, kOn, kOutside, kTraced };

/// The mask's box, with a border of one pixel.
class Grid {
 public:
  explicit Grid(const Mask& mask)
      : origin_{static_cast<int>(mask.box.x1) - 1, static_cast<int>(mask.box.y1) - 1},
        width_(static_cast<int>(mask.box.x2) + 1 - origin_.x),
        height_(static_cast<int>(mask.box.y2) + 1 - origin_.y),
        cells_(static_cast<size_t>(width_) * height_, kOff) {
    int64_t end = 0;
    for (size_t run = 0; run < mask.runs.size(); ++run) {
      int64_t next = end;
      for (end += mask.runs[run]; run % 2 == 1 && next < end;) {  // a run may go on in the next column
        const auto top = static_cast<int>(next % mask.height);
        const auto length = static_cast<int>(std::min<int64_t>(end - next, mask.height - top));
        const Vertex first{static_cast<int>(next / mask.height) - origin_.x, top - origin_.y};
        if (holds(first) && holds({first.x, first.y + length - 1})) std::fill_n(&at(first), length, kOn);
        next += length;
      }
    }
  }

  /// Each part's area, and its outline in the picture's frame.
  std::vector<std::pair<int64_t, Polygon>> parts() && {
    flood({0, 0}, kOutside, [](Cell cell) { return cell == kOff; });
    std::vector<std::pair<int64_t, Polygon>> found;
    for (int x = 0; x < width_; ++x) {
      for (int y = 0; y < height_; ++y) {
        if (at({x, y}) != kOn) continue;
        Polygon outline = trace({x, y});
        found.emplace_back(flood({x, y}, kTraced, [](Cell cell) { return is_solid(cell); }), std::move(outline));
      }
    }
    return found;
  }

 private:
  static bool is_solid(Cell cell) { return cell == kOn || cell == kOff; }
  bool holds(Vertex pixel) const { return pixel.x >= 0 && pixel.x < width_ && pixel.y >= 0 && pixel.y < height_; }
  Cell& at(Vertex pixel) { return cells_[static_cast<size_t>(pixel.x) * height_ + pixel.y]; }

  /// Marks a stretch of a column at a time.
  template <typename Spreads>
  int64_t flood(Vertex start, Cell mark, Spreads spreads) {
    int64_t count = 0;
    for (std::vector<Vertex> open{start}; !open.empty();) {
      const Vertex seed = open.back();
      open.pop_back();
      Cell* column = &at({seed.x, 0});
      if (!spreads(column[seed.y])) continue;
      int top = seed.y;
      while (top > 0 && spreads(column[top - 1])) --top;
      Cell* end = std::find_if_not(column + seed.y, column + height_, spreads);
      std::fill(column + top, end, mark);
      count += end - column - top;
      for (const int x : {seed.x - 1, seed.x + 1}) {
        if (!holds({x, 0})) continue;
        Cell* beside = &at({x, 0});
        Cell* last = beside + (end - column);
        for (Cell* cell = beside + top; (cell = std::find_if(cell, last, spreads)) != last;) {
          open.push_back({x, static_cast<int>(cell - beside)});
          cell = std::find_if_not(cell, last, spreads);
        }
      }
    }
    return count;
  }

  /// Walks between the pixels from the top left corner of `start`, with the part on the right hand.
  Polygon trace(Vertex start) {
    // By direction, the pixel ahead and to the right of a corner. That of the direction before lies to the left.
    constexpr std::array<Vertex, 4> kAheadRight{{{0, 0}, {-1, 0}, {-1, -1}, {0, -1}}};
    Polygon corners;
    Vertex corner = start;
    size_t direction = 3;
    do {
      const auto is_solid_at = [&](size_t way) {
        return is_solid(at({corner.x + kAheadRight[way % 4].x, corner.y + kAheadRight[way % 4].y}));
      };
      const size_t turn = !is_solid_at(direction) ? 1 : is_solid_at(direction + 3) ? 3 : 0;
      if (turn != 0) corners.push_back({corner.x + origin_.x, corner.y + origin_.y});
      direction = (direction + turn) % 4;
      corner = {corner.x + kSteps[direction].x, corner.y + kSteps[direction].y};
    } while (corner != start);
    return corners;
  }

  Vertex origin_;
  int width_;
  int height_;
  std::vector<Cell> cells_;  // column by column
};

double distance_to_segment(Vertex point, Vertex from, Vertex to) {
  const double along_x = to.x - from.x;
  const double along_y = to.y - from.y;
  const double x = point.x - from.x;
  const double y = point.y - from.y;
  const double squared = std::max(along_x * along_x + along_y * along_y, 1.0);
  const double share = std::clamp((x * along_x + y * along_y) / squared, 0.0, 1.0);
  return std::hypot(x - share * along_x, y - share * along_y);
}

/// Douglas and Peucker's method.
Polygon simplified(const Polygon& polygon, double tolerance) {
  Polygon kept;
  for (std::vector<std::pair<size_t, size_t>> open{{0, polygon.size()}}; !open.empty();) {
    const auto [first, last] = open.back();
    open.pop_back();
    std::pair<double, size_t> farthest{0, first};
    for (size_t i = first + 1; i < last; ++i) {
      farthest =
          std::max(farthest, {distance_to_segment(polygon[i], polygon[first], polygon[last % polygon.size()]), i});
    }
    if (farthest.first <= tolerance) {
      kept.push_back(polygon[first]);
    } else {
      open.insert(open.end(), {{farthest.second, last}, {first, farthest.second}});
    }
  }
  // A part a pixel or two across would lose most of its area.
  return kept.size() < 3 || polygon.size() <= 8 ? polygon : kept;
}

template <typename Ring>
Ring linked(const std::vector<Ring>& parts) {
  Ring whole;
  for (const Ring& part : parts) {
    if (whole.empty()) {
      whole = part;
      continue;
    }
    const auto nearest = [](const Ring& ring, auto to) {
      return std::ranges::min_element(ring, {}, [&](auto v) { return std::hypot(v.x - to.x, v.y - to.y); });
    };
    const auto entry = nearest(part, *nearest(whole, part[0]));
    const auto exit = nearest(whole, *entry);
    Ring detour{*exit};
    detour.insert(detour.end(), entry, part.end());
    detour.insert(detour.end(), part.begin(), entry + 1);
    whole.insert(exit, detour.begin(), detour.end());
  }
  return whole;
}

}  // namespace

std::vector<Polygon> outlines_of(const Mask& mask, double coarseness) {
  if (mask.area == 0) return {};
  std::vector<std::pair<int64_t, Polygon>> parts = Grid(mask).parts();
  std::ranges::stable_sort(parts, std::greater(), [](const auto& part) { return part.first; });
  std::vector<Polygon> outlines;
  for (const auto& [area, polygon] : parts) {
    if (area * kSpeckRatio < parts[0].first) continue;
    outlines.push_back(simplified(polygon, std::max(kTolerance, coarseness * std::sqrt(static_cast<double>(area)))));
  }
  return outlines;
}

Polygon joined(const std::vector<Polygon>& parts) { return linked(parts); }
Outline joined(const std::vector<Outline>& parts) { return linked(parts); }

Outline scaled(const Polygon& polygon, double across, double down) {
  Outline outline;
  for (const Vertex vertex : polygon) outline.push_back({vertex.x * across, vertex.y * down});
  return outline;
}

double area_of(const Outline& outline) {
  double twice = 0;
  for (size_t i = 0; i < outline.size(); ++i) {
    const Place next = outline[(i + 1) % outline.size()];
    twice += outline[i].x * next.y - next.x * outline[i].y;
  }
  return std::abs(twice) / 2;
}

}  // namespace pliant
