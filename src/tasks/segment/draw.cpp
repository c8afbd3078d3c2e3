#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "pliant/segment.h"
#include "tasks/picture/paint.h"
#include "tasks/segment/prompts.h"

namespace pliant {
namespace {

constexpr float kTint = 0.42F;

Box grown(const Box& box, float margin) { return {box.x1 - margin, box.y1 - margin, box.x2 + margin, box.y2 + margin}; }

/// The share of the mask among a pixel's neighbours is a half on its edge. That gives a smooth outline, and a smooth
/// edge to the tint.
void draw_mask(Picture& picture, const Mask& mask, const Colour& colour, int line) {
  const std::vector<uint8_t> pixels = mask.pixels();
  const auto at = [&](int x, int y) {
    return pixels[static_cast<size_t>(std::clamp(y, 0, mask.height - 1)) * mask.width +
                  std::clamp(x, 0, mask.width - 1)];
  };
  const auto share = [&](int x, int y) {
    constexpr int kReach = 2;
    int count = 0;
    for (int i = -kReach; i <= kReach; ++i) {
      for (int j = -kReach; j <= kReach; ++j) count += at(x + i * line / kReach, y + j * line / kReach);
    }
    return static_cast<float>(count) / ((2 * kReach + 1) * (2 * kReach + 1));
  };
  paint(picture, grown(mask.box, static_cast<float>(line)), colour, [&](int x, int y) {
    const float inside = share(x, y);
    return std::max(kTint * inside, 2.4F * std::min(inside, 1 - inside));
  });
}

void draw_disc(Picture& picture, const Point& centre, float radius, const Colour& colour) {
  paint(picture, grown({centre.x, centre.y, centre.x, centre.y}, radius + 1), colour, [&](int x, int y) {
    return radius + 0.5F - std::hypot(static_cast<float>(x) - centre.x, static_cast<float>(y) - centre.y);
  });
}

}  // namespace

Picture draw_masks(Picture picture, const std::vector<Mask>& masks, const std::vector<Prompt>& prompts) {
  const int line = line_width(picture);
  // Large masks go first, so that small ones show.
  std::vector<size_t> order(masks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-masks[i].area, i); });
  for (const size_t i : order) {
    if (masks[i].width != picture.width() || masks[i].height != picture.height()) {
      fail("a mask of {}x{} cannot be drawn on a picture of {}x{}", masks[i].width, masks[i].height, picture.width(),
           picture.height());
    }
    draw_mask(picture, masks[i], colour_of(i), line);
  }
  const std::vector<Prompt> fitted = fit_prompts(prompts, picture.width(), picture.height());
  const auto unit = static_cast<float>(line);
  for (size_t i = 0; i < fitted.size(); ++i) {
    if (fitted[i].box) draw_box(picture, *fitted[i].box, colour_of(i), std::floor(unit / 2));
    for (const Point& point : fitted[i].points) {
      draw_disc(picture, point, 3.25F * unit, kWhite);
      draw_disc(picture, point, 2.25F * unit, point.inside ? colour_of(i) : kBlack);
    }
  }
  return picture;
}

}  // namespace pliant
