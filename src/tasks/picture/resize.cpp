#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "pliant/picture.h"

// A triangle filter, widened by the factor of shrinking. To give Pillow's very bytes, the weights have 22 bits after
// the point, rows are resampled before columns, and each pass rounds to 8 bits.
namespace pliant {
namespace {

constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

/// The source pixels that make one new pixel.
struct Taps {
  int first;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_for(int from, int to) {
  const double scale = static_cast<double>(from) / to;
  const double reach = std::max(scale, 1.0);
  std::vector<Taps> all;
  std::vector<double> weights;
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    weights.clear();
    for (int at = first; at < end; ++at) weights.push_back(std::max(1 - std::abs(at + 0.5 - centre) / reach, 0.0));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    Taps& taps = all.emplace_back(Taps{first, {}});
    for (const double weight : weights) {
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << kFractionBits))));
    }
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return static_cast<uint8_t>(std::min((sum + kHalf) >> kFractionBits, 255)); }

Picture with_width(const Picture& source, int width) {
  Picture result(width, source.height());
  const std::vector<Taps> columns = taps_for(source.width(), width);
  for (int y = 0; y < source.height(); ++y) {
    uint8_t* out = result.pixel(0, y);
    for (const Taps& taps : columns) {
      const uint8_t* in = source.pixel(taps.first, y);
      std::array<int32_t, Picture::kChannels> sums{};
      for (const int32_t weight : taps.weights) {
        sums = {sums[0] + weight * in[0], sums[1] + weight * in[1], sums[2] + weight * in[2]};
        in += Picture::kChannels;
      }
      for (const int32_t sum : sums) *out++ = to_byte(sum);
    }
  }
  return result;
}

Picture with_height(const Picture& source, int height) {
  Picture result(source.width(), height);
  const std::vector<Taps> rows = taps_for(source.height(), height);
  std::vector<int32_t> sums(static_cast<size_t>(source.width()) * Picture::kChannels);
  for (int y = 0; y < height; ++y) {
    std::ranges::fill(sums, 0);
    const uint8_t* in = source.pixel(0, rows[y].first);
    for (const int32_t weight : rows[y].weights) {
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    std::ranges::transform(sums, result.pixel(0, y), to_byte);
  }
  return result;
}

}  // namespace

Picture Picture::resized(int width, int height) const { return with_height(with_width(*this, width), height); }

}  // namespace pliant
