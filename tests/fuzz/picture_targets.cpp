// The part of reading pictures that is not left to a library.
#include <stdexcept>

#include "fuzz/target.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/size.h"

namespace pliant::fuzz {
namespace {

constexpr int64_t kMostPixels = 1 << 18;

void jpeg_in_bands(std::string_view bytes) {
  const auto [width, height] = jpeg_size(bytes);
  if (int64_t{width} * height > kMostPixels) return;
  const std::optional<Picture> picture = decode_jpeg_in_bands(bytes, 3);
  bool agrees = false;
  refuses([&] { agrees = !picture || picture == decode_jpeg_whole(bytes); });
  if (!agrees) throw std::logic_error("the bands differ from the whole");
}

}  // namespace

std::vector<Target> picture_targets() { return {{"jpeg", jpeg_in_bands}}; }

}  // namespace pliant::fuzz
