#include <webp/decode.h>

#include <cstring>
#include <memory>

#include "base/fail.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/orientation.h"

namespace pliant {
namespace {

/// After a 12-byte header come chunks: a name, a length, and that many bytes padded to an even count.
std::string_view exif_of(std::string_view bytes) {
  for (size_t at = 12; at + 8 <= bytes.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &bytes[at + 4], sizeof length);
    if (bytes.substr(at, 4) == "EXIF") return bytes.substr(at + 8, length);
    at += size_t{8} + length + length % 2;
  }
  return {};
}

}  // namespace

Picture decode_webp(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data, bytes.size(), &features) != VP8_STATUS_OK) fail("it is truncated or damaged");
  if (features.has_animation != 0) fail("it is an animation: save one frame of it");
  Picture picture(features.width, features.height);
  const std::span<uint8_t> pixels = picture.bytes();
  const int row_bytes = picture.width() * Picture::kChannels;
  if (WebPDecodeRGBInto(data, bytes.size(), pixels.data(), pixels.size(), row_bytes) == nullptr) {
    fail("it is truncated or damaged");
  }
  return upright(std::move(picture), exif_of(bytes));
}

PictureExtras webp_extras(std::string_view bytes) {
  int width = 0;
  int height = 0;
  const std::unique_ptr<uint8_t, decltype(&WebPFree)> samples(
      WebPDecodeRGBA(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), &width, &height), WebPFree);
  if (!samples) fail("it is truncated or damaged");
  return {.opacity = upright(picked_from(samples.get(), width, height, 3, 4, 0), exif_of(bytes))};
}

}  // namespace pliant
