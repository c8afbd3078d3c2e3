#include "tasks/folder/covered_area.h"

#include <algorithm>
#include <cmath>

namespace pliant {
namespace {

struct Edge {
  Place top;
  Place bottom;
  size_t part = 0;

  double x_at(double y) const { return std::lerp(top.x, bottom.x, (y - top.y) / (bottom.y - top.y)); }
};

/// Those that are not level, from the highest down.
std::vector<Edge> edges_of(const std::vector<Outline>& parts) {
  std::vector<Edge> edges;
  for (size_t part = 0; part < parts.size(); ++part) {
    const Outline& outline = parts[part];
    for (size_t i = 0; i < outline.size(); ++i) {
      const auto [top, bottom] = std::ranges::minmax(outline[i], outline[(i + 1) % outline.size()], {}, &Place::y);
      if (top.y < bottom.y) edges.push_back({top, bottom, part});
    }
  }
  std::ranges::sort(edges, {}, [](const Edge& edge) { return edge.top.y; });
  return edges;
}

/// The heights at which edges end or cross, in order. Between two of them the covered width changes linearly.
std::vector<double> levels_of(const std::vector<Edge>& edges) {
  std::vector<double> levels;
  for (auto one = edges.begin(); one != edges.end(); ++one) {
    levels.insert(levels.end(), {one->top.y, one->bottom.y});
    for (auto other = one + 1; other != edges.end() && other->top.y < one->bottom.y; ++other) {
      const double from = other->top.y;
      const double to = std::min(one->bottom.y, other->bottom.y);
      const double gap_from = one->x_at(from) - other->x_at(from);
      const double gap_to = one->x_at(to) - other->x_at(to);
      if (gap_from * gap_to < 0) levels.push_back(std::lerp(from, to, gap_from / (gap_from - gap_to)));
    }
  }
  std::ranges::sort(levels);
  levels.erase(std::unique(levels.begin(), levels.end()), levels.end());
  return levels;
}

double width_at(double y, const std::vector<Edge>& edges, size_t part_count) {
  std::vector<std::pair<double, size_t>> crossings;
  for (const Edge& edge : edges) {
    if (edge.top.y <= y && y < edge.bottom.y) crossings.emplace_back(edge.x_at(y), edge.part);
  }
  std::ranges::sort(crossings);
  std::vector<bool> is_inside(part_count);
  int depth = 0;
  double width = 0;
  for (size_t i = 0; i < crossings.size(); ++i) {
    const auto [x, part] = crossings[i];
    if (depth > 0) width += x - crossings[i - 1].first;
    depth += is_inside[part] ? -1 : 1;
    is_inside[part].flip();
  }
  return width;
}

}  // namespace

double covered_area(const std::vector<Outline>& parts) {
  const std::vector<Edge> edges = edges_of(parts);
  const std::vector<double> levels = levels_of(edges);
  double area = 0;
  for (size_t i = 1; i < levels.size(); ++i) {
    area += (levels[i] - levels[i - 1]) * width_at((levels[i] + levels[i - 1]) / 2, edges, parts.size());
  }
  return area;
}

}  // namespace pliant
