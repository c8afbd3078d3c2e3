#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pliant {

struct PictureSize {
  int width = 0;
  int height = 0;
  bool operator==(const PictureSize&) const = default;
};

/// Throws unless a Picture may have this size.
void check_within_limits(int64_t width, int64_t height);

/// The size that Picture::decode would give. JPEG and most PNG files are not decoded for it.
PictureSize upright_size(std::string_view bytes, const std::string& name);

PictureSize jpeg_size(std::string_view bytes);
/// Nothing if there may be EXIF data, which can follow the pixels.
std::optional<PictureSize> png_size(std::string_view bytes);

}  // namespace pliant
