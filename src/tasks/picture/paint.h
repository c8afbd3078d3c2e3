#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "pliant/box.h"
#include "pliant/picture.h"

// Drawing on pictures. Whatever falls outside the picture is left out.
namespace pliant {

using Colour = std::array<uint8_t, Picture::kChannels>;

constexpr Colour kWhite{255, 255, 255};
constexpr Colour kBlack{0, 0, 0};

/// Bright colours in turn, each unlike its neighbours.
const Colour& colour_of(size_t index);
/// A width of line that suits the picture's size.
int line_width(const Picture& picture);

void blend(uint8_t* pixel, const Colour& colour, float opacity);

/// Blends each pixel in `area`, its far edges too, by `opacity(x, y)`.
template <typename Opacity>
void paint(Picture& picture, const Box& area, const Colour& colour, const Opacity& opacity) {
  const auto within = [](float value, int most) {
    return value > 0 ? static_cast<int>(std::min(value, static_cast<float>(most))) : 0;
  };
  for (int y = within(area.y1, picture.height()); y < within(area.y2 + 1, picture.height()); ++y) {
    for (int x = within(area.x1, picture.width()); x < within(area.x2 + 1, picture.width()); ++x) {
      const float amount = opacity(x, y);
      if (amount > 0) blend(picture.pixel(x, y), colour, std::min(amount, 1.0F));
    }
  }
}

void draw_box(Picture& picture, const Box& box, const Colour& colour, float line);
/// A tag of `colour` with `text` on it, standing on the box's top edge.
void draw_label(Picture& picture, const Box& box, std::string_view text, const Colour& colour);
/// White text on a dark band along the bottom.
void draw_subtitle(Picture& picture, std::string_view text);

}  // namespace pliant
