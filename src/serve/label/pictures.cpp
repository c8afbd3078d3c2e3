#include "serve/label/pictures.h"

#include <algorithm>
#include <cmath>

#include "tasks/picture/codecs.h"

namespace pliant::serve {
namespace {

/// A region this small is being looked at closely, and JPEG's faults would show.
constexpr int64_t kMostLosslessPixels = 300'000;

Picture cropped(const Picture& picture, const Box& region) {
  const auto left = static_cast<int>(region.x1);
  const auto top = static_cast<int>(region.y1);
  Picture part(std::lround(std::ceil(region.x2)) - left, std::lround(std::ceil(region.y2)) - top);
  for (int y = 0; y < part.height(); ++y) {
    std::copy_n(picture.pixel(left, top + y), part.width() * Picture::kChannels, part.pixel(0, y));
  }
  return part;
}

PictureView fitted(const Picture& picture, int longest_side, bool is_region) {
  const double scale = static_cast<double>(longest_side) / std::max(picture.width(), picture.height());
  if (scale < 1) {
    const auto shrunk = [&](int side) { return std::max(1, static_cast<int>(std::lround(side * scale))); };
    return {encode_jpeg(picture.resized(shrunk(picture.width()), shrunk(picture.height()))), "image/jpeg"};
  }
  if (is_region && int64_t{picture.width()} * picture.height() <= kMostLosslessPixels) {
    return {encode_png(picture), "image/png"};
  }
  return {encode_jpeg(picture), "image/jpeg"};
}

}  // namespace

std::shared_ptr<const Picture> DecodedPictures::get(const std::string& picture) {
  const std::string key = key_of(picture);
  if (std::shared_ptr<const Picture> known = recent_.find(key)) return known;
  return recent_.insert(key, std::make_shared<const Picture>(folder_.load_picture(picture)));
}

PictureView view_of(const Picture& picture, const std::optional<Box>& region, int longest_side) {
  if (!region) return fitted(picture, longest_side, /*is_region=*/false);
  return fitted(cropped(picture, *region), longest_side, /*is_region=*/true);
}

}  // namespace pliant::serve
