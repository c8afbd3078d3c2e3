#include "tasks/picture/resampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

// The libraries differ in how they round, and a model can tell: so each one's fixed-point arithmetic is followed.
namespace pliant {
namespace {

constexpr int kPillowBits = 22;
constexpr int kOpenCvBits = 11;

double triangle(double distance) { return std::max(1 - distance, 0.0); }

/// Keys' cubic with a = -1/2.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
}

/// PyTorch takes as many bits as let the greatest weight fit in an int16.
int torch_bits(double greatest) {
  int bits = 0;
  while (bits < kPillowBits && std::lround(std::ldexp(greatest, bits + 1)) < (1 << 15)) ++bits;
  return bits;
}

/// The kernel is widened by the factor of shrinking, cut off at the picture's edges, and made to add up to 1.
AxisFilter antialiased(Resampling resampling, int from, int to) {
  const bool is_cubic = resampling == Resampling::kPillowBicubic || resampling == Resampling::kTorchBicubic;
  const double scale = static_cast<double>(from) / to;
  const double widening = std::max(scale, 1.0);
  const double reach = (is_cubic ? 2 : 1) * widening;
  AxisFilter filter{.taps = std::min(static_cast<int>(std::ceil(2 * reach)) + 1, from)};
  std::vector<double> weights(static_cast<size_t>(filter.taps) * to);
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int begin = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    const int first = std::min(begin, from - filter.taps);
    filter.first.push_back(first);
    const std::span<double> own = std::span(weights).subspan(static_cast<size_t>(i) * filter.taps, filter.taps);
    for (int at = begin; at < end; ++at) {
      const double distance = std::abs((at - centre + 0.5) * (1 / widening));
      own[at - first] = is_cubic ? cubic(distance) : triangle(distance);
    }
    const double total = std::accumulate(own.begin(), own.end(), 0.0);
    for (double& weight : own) weight /= total;
  }
  const bool is_torch = resampling == Resampling::kTorchBilinear || resampling == Resampling::kTorchBicubic;
  filter.shift = is_torch ? torch_bits(std::ranges::max(weights)) : kPillowBits;
  filter.rounding = 1 << (filter.shift - 1);
  const double one = 1 << filter.shift;
  for (const double weight : weights) {
    filter.weights.push_back(static_cast<int32_t>(weight * one + std::copysign(0.5, weight)));
  }
  return filter;
}

/// Two neighbours, however much the picture shrinks. Near an edge, a row takes the edge's pixel whole, but a column
/// takes it twice, and rounds each share.
AxisFilter two_neighbours(int from, int to, bool is_down) {
  const double scale = 1 / (static_cast<double>(to) / from);
  AxisFilter filter{.taps = is_down ? 2 : std::min(2, from)};
  for (int i = 0; i < to; ++i) {
    auto position = static_cast<float>((i + 0.5) * scale - 0.5);
    if (!is_down) position = std::clamp(position, 0.0F, static_cast<float>(from - 1));
    const auto before = static_cast<int>(std::floor(position));
    filter.first.push_back(is_down ? before : std::min(before, from - filter.taps));
    const float share = position - static_cast<float>(filter.first.back());
    for (int tap = 0; tap < filter.taps; ++tap) {
      filter.weights.push_back(static_cast<int32_t>(std::lrint((tap == 0 ? 1 - share : share) * (1 << kOpenCvBits))));
    }
  }
  return filter;
}

/// The pixel under each new one's top left corner.
AxisFilter nearest(int from, int to) {
  const double scale = 1 / (static_cast<double>(to) / from);
  AxisFilter filter{.taps = 1, .weights = std::vector<int32_t>(to, 1)};
  for (int i = 0; i < to; ++i) filter.first.push_back(std::min(static_cast<int>(i * scale), from - 1));
  return filter;
}

}  // namespace

// Pillow 13 does so where it saves work.
bool filters_columns_first(Resampling resampling, int width_lost, int height_lost) {
  const bool is_pillow = resampling == Resampling::kPillowBilinear || resampling == Resampling::kPillowBicubic;
  return is_pillow && height_lost > std::max(0, 2 * width_lost);
}

// OpenCV keeps 7 bits after the point between the passes, and 2 in each term of the second.
AxisFilter filter_across(Resampling resampling, int from, int to) {
  if (resampling == Resampling::kOpenCvNearest) return nearest(from, to);
  if (resampling != Resampling::kOpenCvBilinear) return antialiased(resampling, from, to);
  AxisFilter filter = two_neighbours(from, to, false);
  filter.shift = 4;
  filter.most = INT16_MAX;
  return filter;
}

AxisFilter filter_down(Resampling resampling, int from, int to) {
  if (resampling == Resampling::kOpenCvNearest) return nearest(from, to);
  if (resampling != Resampling::kOpenCvBilinear) return antialiased(resampling, from, to);
  AxisFilter filter = two_neighbours(from, to, true);
  filter.term_shift = 16;
  filter.rounding = 2;
  filter.shift = 2;
  return filter;
}

}  // namespace pliant
