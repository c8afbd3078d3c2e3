#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/binding.h"
#include "support/suite.h"

namespace pliant::testing {
namespace {

/// The temporaries that hold something while step `now` runs.
std::vector<size_t> live_at(const Plan& plan, size_t now) {
  std::vector<bool> written(plan.buffers.size());
  std::vector<size_t> live;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    std::vector<BufferId> used = buffers_written(plan.steps[i]);
    for (const BufferId id : used) written[static_cast<size_t>(id)] = written[static_cast<size_t>(id)] || i <= now;
    for (const BufferId id : buffers_read(plan.steps[i])) used.push_back(id);
    for (const BufferId id : used) {
      const auto number = static_cast<size_t>(id);
      const bool counts = i >= now && written[number] && plan.buffer(id).role == BufferRole::kTemporary;
      if (counts && std::count(live.begin(), live.end(), number) == 0) live.push_back(number);
    }
  }
  return live;
}

TEST(Arena, LiveTensorsNeverOverlapAndLittleIsWasted) {
  for (const char* name : {"residual_network", "feature_pyramid", "transformer_block", "linear_attention"}) {
    const Plan plan = plan_of(suite_case(name).model());
    const Binding binding = bind_plan(plan, {2, 64, 96});
    size_t peak = 0;
    for (size_t now = 0; now < plan.steps.size(); ++now) {
      std::vector<size_t> live = live_at(plan, now);
      std::sort(live.begin(), live.end(), [&](size_t a, size_t b) { return binding.offsets[a] < binding.offsets[b]; });
      size_t end = 0;
      size_t total = 0;
      for (const size_t buffer : live) {
        EXPECT_GE(binding.offsets[buffer], end) << name << " at step " << now;
        EXPECT_EQ(binding.offsets[buffer] % kArenaAlignment, 0U);
        end = binding.offsets[buffer] + binding.bytes[buffer];
        total += binding.bytes[buffer];
      }
      EXPECT_LE(end, binding.arena_bytes);
      peak = std::max(peak, total);
    }
    EXPECT_LE(binding.arena_bytes, peak + peak / 4) << name;
  }
}

TEST(Arena, ATransformersResidualsLeaveNoGaps) {
  Plan plan{.dims = std::make_shared<DimPool>()};
  const auto step = [&](int64_t width, const std::vector<BufferId>& sources) {
    const BufferId result = plan.add_temporary(DType::kF32, {width * 1024});
    Step& added = plan.steps.emplace_back(Step{Map(), {1}});
    for (const BufferId source : sources) added.stores.push_back({plan.load(result, {0}), plan.load(source, {0})});
    return result;
  };
  plan.buffers.push_back({.role = BufferRole::kInput, .shape = {1}});
  BufferId x = step(5, {0});
  for (const int64_t padded : {6, 6, 5, 6, 6, 5}) {  // attention in windows pads its input
    x = step(5, {x, step(padded, {step(3 * padded, {step(padded, {x})})})});
    x = step(5, {x, step(20, {step(5, {x})})});
  }
  const Binding binding = bind_plan(plan, {});
  EXPECT_EQ(live_peak(plan, binding), sizeof(float) * 1024 * (5 + 20 + 5));
  EXPECT_EQ(binding.arena_bytes, live_peak(plan, binding));
}

}  // namespace
}  // namespace pliant::testing
