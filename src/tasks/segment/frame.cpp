#include "tasks/segment/frame.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace pliant {
namespace {

int scaled(int length, int longest, int side) {
  return std::max(1, static_cast<int>(std::floor(length * (static_cast<double>(side) / longest) + 0.5)));
}

void read_channels(const Config& config, std::string_view key, std::array<float, 3>& channels) {
  const std::vector<double> values = config.reals(key, {channels.begin(), channels.end()});
  if (values.size() != channels.size())
    fail("in {}, '{}' must have 3 numbers, not {}", config.name(), key, values.size());
  std::ranges::transform(values, channels.begin(), [](double value) { return static_cast<float>(value); });
}

}  // namespace

Normalisation Normalisation::from(const Config& config) {
  Normalisation result;
  result.scale = config.flag("do_rescale", true) ? static_cast<float>(config.real("rescale_factor", result.scale)) : 1;
  if (!config.flag("do_normalize", true)) return {result.scale, {0, 0, 0}, {1, 1, 1}};
  read_channels(config, "image_mean", result.mean);
  read_channels(config, "image_std", result.deviation);
  if (std::ranges::min(result.deviation) <= 0) fail("in {}, 'image_std' must be positive", config.name());
  return result;
}

Frame::Frame(int width, int height, int side)
    : width_(width),
      height_(height),
      side_(side),
      scaled_width_(scaled(width, std::max(width, height), side)),
      scaled_height_(scaled(height, std::max(width, height), side)) {}

Tensor Frame::pixel_values(const Picture& picture, const Normalisation& normalisation) const {
  const Picture resized = picture.resized(scaled_width_, scaled_height_);
  Tensor tensor(DType::kF32, {1, Picture::kChannels, side_, side_});
  const std::span<float> values = tensor.values<float>();
  std::ranges::fill(values, 0.0F);
  for (size_t channel = 0; channel < Picture::kChannels; ++channel) {
    std::array<float, 256> table{};
    for (size_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = (static_cast<float>(byte) * normalisation.scale - normalisation.mean[channel]) /
                    normalisation.deviation[channel];
    }
    for (int y = 0; y < scaled_height_; ++y) {
      float* row = &values[(channel * side_ + y) * side_];
      for (int x = 0; x < scaled_width_; ++x) row[x] = table[resized.pixel(x, y)[channel]];
    }
  }
  return tensor;
}

std::array<float, 2> Frame::place(float x, float y) const {
  return {static_cast<float>(x * (static_cast<double>(scaled_width_) / width_)),
          static_cast<float>(y * (static_cast<double>(scaled_height_) / height_))};
}

}  // namespace pliant
