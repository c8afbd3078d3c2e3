#include <algorithm>
#include <limits>

#include "plan/routines/host.h"

namespace pliant {
namespace {

using enum Suppression::Field;

/// The boxes that a row has kept, field by field in blocks. A fixed count lets the compiler use vectors.
class KeptBoxes {
 public:
  KeptBoxes(float margin, float threshold) : margin_(margin), threshold_(threshold) {}

  int64_t count() const { return count_; }

  void add(const float* box) {
    if (count_ % kBlock == 0) blocks_.emplace_back()[kLabel].fill(std::numeric_limits<float>::quiet_NaN());
    for (size_t field = 0; field < kBoxFields; ++field) blocks_.back()[field][count_ % kBlock] = box[field];
    ++count_;
  }

  bool suppress(const float* box) const {
    return std::ranges::any_of(blocks_, [&](const Block& block) { return suppresses(block, box); });
  }

 private:
  static constexpr size_t kBlock = 16;
  using Block = std::array<std::array<float, kBlock>, kBoxFields>;

  bool suppresses(const Block& kept, const float* box) const {
    const float left = box[kLeft], top = box[kTop], right = box[kRight], bottom = box[kBottom];
    const int apart_is_enough = threshold_ < 0 ? 1 : 0;
    int found = 0;
    for (size_t i = 0; i < kBlock; ++i) {
      const float kept_left = kept[kLeft][i], kept_top = kept[kTop][i];
      const float kept_right = kept[kRight][i], kept_bottom = kept[kBottom][i];
      const float width = (kept_right < right ? kept_right : right) - (kept_left > left ? kept_left : left);
      const float height = (kept_bottom < bottom ? kept_bottom : bottom) - (kept_top > top ? kept_top : top);
      const float shared = (width + margin_) * (height + margin_);
      const float either = kept[kArea][i] + box[kArea] - shared;
      const int overlaps = int{width >= 0} & int{height >= 0} & int{either > 0} & int{shared / either > threshold_};
      found |= int{kept[kLabel][i] == box[kLabel]} & (overlaps | apart_is_enough);
    }
    return found != 0;
  }

  float margin_;
  float threshold_;
  std::vector<Block> blocks_;
  int64_t count_ = 0;
};

}  // namespace

void run_on_host(const Suppression& suppression, const HostCall& call) {
  const Tensor& boxes = call.operands[0];
  const Tensor& order = call.operands[1];
  const int64_t most_candidates = order.shape()[2];
  const int64_t most_kept = call.results[0].shape()[2];
  const int64_t limit = std::min(call.operands[4].values<int64_t>()[0], most_kept);
  call.for_each(row_count(order.shape()), [&](int64_t row) {
    const int64_t set = boxes.shape()[1] == 1 ? row / order.shape()[1] : row;
    const float* own_boxes = boxes.values<float>().data() + set * boxes.shape()[2] * kBoxFields;
    const int64_t* candidates = order.values<int64_t>().data() + row * most_candidates;
    const int64_t count = std::min(call.operands[2].values<int64_t>().data()[row], most_candidates);
    int64_t* numbers = call.results[0].values<int64_t>().data() + row * most_kept;

    KeptBoxes kept(suppression.margin, call.operands[3].values<float>()[0]);
    for (int64_t i = 0; i < count && kept.count() < limit; ++i) {
      const float* box = own_boxes + candidates[i] * kBoxFields;
      if (kept.suppress(box)) continue;
      numbers[kept.count()] = candidates[i];
      kept.add(box);
    }
    std::fill(numbers + kept.count(), numbers + most_kept, 0);
    call.results[1].values<int64_t>().data()[row] = kept.count();
  });
}

}  // namespace pliant
