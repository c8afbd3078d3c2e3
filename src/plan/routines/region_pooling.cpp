#include <algorithm>
#include <cmath>
#include <limits>

#include "plan/routines/host.h"

namespace pliant {
namespace {

/// The two pixels that a sample lies between along one axis.
struct Sample {
  std::array<int64_t, 2> pixels;
  std::array<float, 2> weights;
};

/// The samples of one side of a bin that lie in the map, and how many it has in all.
struct Side {
  Side(float start, float length, int64_t size, int64_t wanted)
      : count(wanted > 0 ? static_cast<float>(wanted) : std::max(std::ceil(length), 0.0F)) {
    // A vast box has countless samples, but only those over the map need a look.
    const float first = wanted > 0 ? 0 : std::max(std::floor((-1 - start) / length * count) - 1, 0.0F);
    const int64_t most = wanted > 0 ? wanted : 2 * size + 8;
    const auto end = static_cast<float>(size);
    for (int64_t k = 0; k < most && first + static_cast<float>(k) < count; ++k) {
      const float at = start + (first + static_cast<float>(k) + 0.5F) * length / count;
      if (!(at >= -1 && at <= end)) continue;
      const float inside = std::clamp(at, 0.0F, end - 1);
      const int64_t low = std::min(static_cast<int64_t>(inside), size - 1);
      const float fraction = inside - std::floor(inside);
      samples.push_back({{low, std::min(low + 1, size - 1)}, {1 - fraction, fraction}});
    }
  }

  bool is_whole() const { return count > 0 && static_cast<float>(samples.size()) == count; }

  float count;
  std::vector<Sample> samples;
};

template <typename T>
void pool_bin(RegionPooling::Mode mode, const Side& down, const Side& across, const T* picture, int64_t width,
              std::span<T> bin) {
  const bool starts_at_zero = mode == RegionPooling::kAverage || !down.is_whole() || !across.is_whole();
  std::ranges::fill(bin, starts_at_zero ? 0 : -std::numeric_limits<T>::infinity());
  for (const Sample& y : down.samples) {
    for (const Sample& x : across.samples) {
      std::array<const T*, 4> corners{};
      std::array<T, 4> weights{};
      for (size_t k = 0; k < 4; ++k) {
        corners[k] = picture + (y.pixels[k / 2] * width + x.pixels[k % 2]) * std::ssize(bin);
        weights[k] = y.weights[k / 2] * x.weights[k % 2];
      }
      const auto term = [&](size_t k, size_t c) { return weights[k] * corners[k][c]; };
      const auto blend = [&](size_t c) { return term(0, c) + term(1, c) + term(2, c) + term(3, c); };
      for (size_t c = 0; mode == RegionPooling::kAverage && c < bin.size(); ++c) bin[c] += blend(c);
      for (size_t c = 0; mode == RegionPooling::kLargestSample && c < bin.size(); ++c)
        bin[c] = std::max(bin[c], blend(c));
      for (size_t c = 0; mode == RegionPooling::kLargestCorner && c < bin.size(); ++c) {
        bin[c] = std::max({bin[c], term(0, c), term(1, c), term(2, c), term(3, c)});
      }
    }
  }
  if (mode != RegionPooling::kAverage) return;
  const T count = std::max(down.count * across.count, 1.0F);
  for (T& sum : bin) sum /= count;
}

}  // namespace

void run_on_host(const RegionPooling& pooling, const HostCall& call) {
  const Shape& shape = call.results[0].shape();
  const int64_t channels = shape[3];
  with_real_type(call.results[0].type(), [&]<typename T>(T) {
    call.for_each(shape[0], [&](int64_t region) {
      const int64_t* plane = call.operands[1].values<int64_t>().data() + 3 * region;
      const float* frame = call.operands[2].values<float>().data() + 4 * region;
      const auto side = [&](size_t axis, int64_t bin) {
        return Side(frame[axis] + static_cast<float>(bin) * frame[axis + 2], frame[axis + 2], plane[axis],
                    pooling.samples);
      };
      std::vector<Side> columns;
      for (int64_t column = 0; column < shape[2]; ++column) columns.push_back(side(1, column));
      const T* picture = call.operands[0].values<T>().data() + plane[2] * channels;
      T* bin = call.results[0].values<T>().data() + region * shape[1] * shape[2] * channels;
      for (int64_t row = 0; row < shape[1]; ++row) {
        const Side down = side(0, row);
        for (const Side& across : columns) {
          pool_bin(pooling.mode, down, across, picture, plane[1], std::span(bin, channels));
          bin += channels;
        }
      }
    });
  });
}

}  // namespace pliant
