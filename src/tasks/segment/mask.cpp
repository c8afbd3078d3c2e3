#include <numeric>

#include "base/fail.h"
#include "pliant/segment.h"
#include "tasks/segment/run_writer.h"

namespace pliant {
namespace {

// COCO stores a run, from the fourth on, as its difference from the run two before. A number is signed and written
// five bits to a character from the low end, counted from '0', with a sixth bit that says more follow.
constexpr int64_t kSignBit = 0x10;
constexpr int64_t kMoreBit = 0x20;

/// Takes one number off the front of `text`.
int64_t take_number(std::string_view& text) {
  constexpr int kMostBits = 40;
  int64_t value = 0;
  for (int shift = 0; !text.empty() && shift < kMostBits; shift += 5) {
    const int64_t bits = text.front() - '0';
    if (bits < 0 || bits >= 2 * kMoreBit) break;
    text.remove_prefix(1);
    value |= (bits & (kMoreBit - 1)) << shift;
    if ((bits & kMoreBit) == 0) return (bits & kSignBit) != 0 ? value - (kMoreBit << shift) : value;
  }
  fail("a mask's counts are not in COCO's compressed form");
}

}  // namespace

std::vector<uint8_t> Mask::pixels() const {
  const int64_t total = std::accumulate(runs.begin(), runs.end(), int64_t{0});
  if (width < 1 || total != int64_t{width} * height) {
    fail("a mask of {}x{} cannot have runs of {} pixels in all", width, height, total);
  }
  std::vector<uint8_t> result(total);
  int64_t start = 0;
  for (size_t run = 0; run < runs.size(); start += runs[run++]) {
    if (run % 2 == 0) continue;
    for (int64_t at = start; at < start + runs[run]; ++at) result[at % height * width + at / height] = 1;
  }
  return result;
}

std::string Mask::coco_counts() const {
  std::string text;
  for (size_t run = 0; run < runs.size(); ++run) {
    int64_t value = int64_t{runs[run]} - (run > 2 ? runs[run - 2] : 0);
    for (bool more = true; more;) {
      const int64_t bits = value & (kMoreBit - 1);
      value >>= 5;
      more = value != ((bits & kSignBit) != 0 ? -1 : 0);
      text.push_back(static_cast<char>('0' + bits + (more ? kMoreBit : 0)));
    }
  }
  return text;
}

Mask Mask::from_coco_counts(int width, int height, std::string_view counts) {
  const int64_t total = int64_t{width} * height;
  if (width < 1 || height < 1 || total > Picture::kMostPixels) fail("a mask cannot be {}x{}", width, height);
  RunWriter writer(width, height);
  std::vector<int64_t> runs;
  int64_t at = 0;
  while (!counts.empty()) {
    runs.push_back(take_number(counts) + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    const int64_t end = at + runs.back();
    if (end < at || end > total)
      fail("a mask of {}x{} cannot have a run of {} after {} pixels", width, height, runs.back(), at);
    while (runs.size() % 2 == 0 && at < end) {
      const auto top = static_cast<int>(at % height);
      const auto length = static_cast<int>(std::min<int64_t>(height - top, end - at));
      writer.add(static_cast<int>(at / height), top, top + length);
      at += length;
    }
    at = end;
  }
  if (at != total) fail("a mask of {}x{} cannot have runs of {} pixels in all", width, height, at);
  return std::move(writer).finish();
}

}  // namespace pliant
