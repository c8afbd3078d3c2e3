#include "tasks/segment/everything.h"

#include <algorithm>

#include "base/fail.h"
#include "tasks/box_overlap.h"

namespace pliant {
namespace {

/// How far the threshold is moved each way to see whether a mask holds still.
constexpr float kStabilityShift = 1;

std::vector<Prompt> grid_of_clicks(const EncodedPicture& picture, int across) {
  const auto centre = [&](int cell, int pixels) { return static_cast<float>((cell + 0.5) / across * pixels); };
  std::vector<Prompt> clicks;
  for (int y = 0; y < across; ++y) {
    for (int x = 0; x < across; ++x)
      clicks.push_back({.points = {{centre(x, picture.width), centre(y, picture.height)}}});
  }
  return clicks;
}

std::vector<Mask> good_masks(const SamDecoder& decoder, const EncodedPicture& picture, const Decoded& decoded,
                             const EverythingOptions& options) {
  std::vector<int64_t> confident;
  for (const std::vector<int64_t>& candidates : decoded.candidates) {
    std::ranges::copy_if(candidates, std::back_inserter(confident),
                         [&](int64_t plane) { return decoded.scores[plane] > options.min_score; });
  }
  const std::vector<Mask> inner = decoder.trace(picture, decoded, confident, kStabilityShift);
  const std::vector<Mask> outer = decoder.trace(picture, decoded, confident, -kStabilityShift);
  std::vector<int64_t> stable;
  for (size_t i = 0; i < confident.size(); ++i) {
    if (static_cast<double>(inner[i].area) >= options.min_stability * static_cast<double>(outer[i].area)) {
      stable.push_back(confident[i]);
    }
  }
  std::vector<Mask> masks = decoder.trace(picture, decoded, stable);
  std::erase_if(masks, [&](const Mask& mask) { return mask.area < std::max<int64_t>(options.min_area, 1); });
  return masks;
}

std::vector<Mask> without_repeats(std::vector<Mask> masks, float max_overlap) {
  std::ranges::stable_sort(masks, std::greater(), &Mask::score);
  std::vector<Mask> kept;
  for (Mask& mask : masks) {
    const auto repeats = [&](const Mask& better) { return overlap(better.box, mask.box) > max_overlap; };
    if (std::ranges::none_of(kept, repeats)) kept.push_back(std::move(mask));
  }
  return kept;
}

}  // namespace

std::vector<Mask> find_everything(const SamDecoder& decoder, const EncodedPicture& picture,
                                  const EverythingOptions& options) {
  if (options.grid < 1 || options.grid > EverythingOptions::kLargestGrid) {
    fail("expected a grid of 1 to {} clicks a side, but found {}", EverythingOptions::kLargestGrid, options.grid);
  }
  const std::vector<Prompt> clicks = grid_of_clicks(picture, options.grid);
  const size_t step = decoder.objects_per_call(decoder.kind_of(clicks[0]), clicks.size());
  std::vector<Mask> masks;
  for (size_t first = 0; first < clicks.size(); first += step) {
    const Decoded decoded =
        decoder.decode(picture, std::span(clicks).subspan(first, std::min(step, clicks.size() - first)));
    std::ranges::move(good_masks(decoder, picture, decoded, options), std::back_inserter(masks));
  }
  return without_repeats(std::move(masks), options.max_overlap);
}

}  // namespace pliant
