#include <numeric>

#include "base/fail.h"
#include "pliant/segment.h"

namespace pliant {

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

// From the fourth on, a run is stored as its difference from the run two before. A number is signed and written five
// bits to a character from the low end, counted from '0', with a sixth bit that says more follow.
std::string Mask::coco_counts() const {
  constexpr int64_t kSignBit = 0x10;
  constexpr int64_t kMoreBit = 0x20;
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

}  // namespace pliant
