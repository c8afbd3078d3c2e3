#include "tasks/segment/mask_picture.h"

#include <algorithm>

#include "base/log.h"
#include "tasks/picture/codecs.h"
#include "tasks/segment/run_writer.h"

namespace pliant {
namespace {

/// Half of the brightest value divides the object from the rest, so 1 and 255 both mark it, and JPEG's noise does not.
class Levels {
 public:
  explicit Levels(const Picture& picture) : picture_(picture), brightest_(std::ranges::max(picture.bytes())) {}

  bool is_bright(int x, int y) const { return at(x, y) > brightest_ / 2; }
  bool is_black(int x, int y) const { return at(x, y) <= brightest_ / 32; }

  Mask mask() const {
    RunWriter writer(picture_.width(), picture_.height());
    for (int x = 0; x < picture_.width(); ++x) {
      for (int y = 0; y < picture_.height(); ++y) {
        const int top = y;
        while (y < picture_.height() && is_bright(x, y)) ++y;
        if (y > top) writer.add(x, top, y);
      }
    }
    return std::move(writer).finish();
  }

 private:
  int at(int x, int y) const { return std::ranges::max(std::span(picture_.pixel(x, y), Picture::kChannels)); }

  const Picture& picture_;
  int brightest_;
};

/// Whether the opaque part is itself a mask on black, and not a painted or cut-out object. Soft edges may be grey.
bool has_black_ground(const Picture& picture, const Levels& colour, const Levels& opacity) {
  int64_t black = 0;
  int64_t grey = 0;
  for (int y = 0; y < picture.height(); ++y) {
    for (int x = 0; x < picture.width(); ++x) {
      if (opacity.is_bright(x, y) && !colour.is_bright(x, y)) ++(colour.is_black(x, y) ? black : grey);
    }
  }
  return black > 10 * grey;
}

}  // namespace

Mask decode_mask_picture(std::string_view bytes, const std::string& path) {
  Picture picture = Picture::decode(bytes, path);
  PictureExtras extras = decode_extras(bytes);
  if (extras.low_bytes && std::ranges::max(picture.bytes()) == 0) picture = std::move(*extras.low_bytes);
  const Levels colour(picture);
  Mask by_colour = colour.mask();
  if (!extras.opacity) return by_colour;

  const Levels opacity(*extras.opacity);
  Mask by_opacity = opacity.mask();
  const bool is_even = by_opacity.area == 0 || by_opacity.area == int64_t{picture.width()} * picture.height();
  if (is_even) return by_colour;
  if (by_colour.area == 0 || !has_black_ground(picture, colour, opacity)) return by_opacity;
  log(LogLevel::kWarning, "the mask {} has both black and transparent parts; its transparency is ignored", path);
  return by_colour;
}

}  // namespace pliant
