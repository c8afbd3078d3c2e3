#include "tasks/picture/orientation.h"

#include <algorithm>

namespace pliant {
namespace {

constexpr uint32_t kUpright = 1;

/// EXIF is a TIFF header and a directory of 12-byte entries.
uint32_t orientation_of(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kShortType = 3;
  if (exif.starts_with("Exif")) exif.remove_prefix(std::min<size_t>(6, exif.size()));
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return kUpright;
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[at + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0, count = number(directory, 2); i < count; ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
  }
  return kUpright;
}

}  // namespace

bool lies_sideways(std::string_view exif) {
  const uint32_t orientation = orientation_of(exif);
  return orientation >= 5 && orientation <= 8;
}

Picture upright(Picture stored, std::string_view exif) {
  const uint32_t orientation = orientation_of(exif);
  if (orientation <= kUpright || orientation > 8) return stored;
  const bool swap_axes = lies_sideways(exif);
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
  Picture turned(swap_axes ? stored.height() : stored.width(), swap_axes ? stored.width() : stored.height());
  for (int y = 0; y < turned.height(); ++y) {
    const int row = mirror_y ? turned.height() - 1 - y : y;
    for (int x = 0; x < turned.width(); ++x) {
      const int column = mirror_x ? turned.width() - 1 - x : x;
      std::copy_n(swap_axes ? stored.pixel(row, column) : stored.pixel(column, row), Picture::kChannels,
                  turned.pixel(x, y));
    }
  }
  return turned;
}

}  // namespace pliant
