#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "support/scratch.h"
#include "support/tensors.h"
#include "tasks/segment/mask_tracer.h"
#include "tasks/segment/previous_mask.h"
#include "tasks/segment/run_writer.h"
#include "tasks/segment/upsampler.h"

namespace pliant::testing {
namespace {

using Plane = std::vector<std::vector<double>>;

/// The top left `width` x `height` of `plane`, resized bilinearly in the plainest way.
Plane resized(const Plane& plane, int width, int height, int new_width, int new_height) {
  Plane result(new_height, std::vector<double>(new_width));
  for (int y = 0; y < new_height; ++y) {
    for (int x = 0; x < new_width; ++x) {
      const double u = std::clamp((x + 0.5) * width / new_width - 0.5, 0.0, width - 1.0);
      const double v = std::clamp((y + 0.5) * height / new_height - 0.5, 0.0, height - 1.0);
      const auto row = [&](double j) {
        return std::lerp(plane[j][std::floor(u)], plane[j][std::ceil(u)], u - std::floor(u));
      };
      result[y][x] = std::lerp(row(std::floor(v)), row(std::ceil(v)), v - std::floor(v));
    }
  }
  return result;
}

TEST(MaskTracer, MatchesResizingTwice) {
  constexpr int kLogits = 16;
  constexpr int kSide = 64;
  uint32_t seed = 0;
  for (const auto& [width, height] : {std::pair{150, 97}, {41, 130}, {64, 64}, {9, 5}, {300, 1}, {1, 1}}) {
    for (const float shift : {-9.0F, -2.3F, 0.0F, 9.0F}) {  // empty, specks, half and full
      const Tensor tensor = random_tensor({kLogits, kLogits}, ++seed);
      const std::span<float> logits = tensor.values<float>();
      Plane plane(kLogits);
      for (size_t i = 0; i < logits.size(); ++i) plane[i / kLogits].push_back(logits[i] += shift);
      const Frame frame(width, height, kSide);
      plane = resized(plane, kLogits, kLogits, kSide, kSide);
      plane = resized(plane, frame.scaled_width(), frame.scaled_height(), width, height);
      std::vector<uint8_t> expected;
      Box box{1e9, 1e9, 0, 0};
      for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) {
          if (expected.emplace_back(plane[y][x] > 0) == 0) continue;
          box = {std::min<float>(box.x1, x), std::min<float>(box.y1, y), std::max<float>(box.x2, x + 1),
                 std::max<float>(box.y2, y + 1)};
        }
      }
      const Mask mask = MaskTracer(frame, kLogits).trace(logits, 0);
      EXPECT_EQ(mask.pixels(), expected) << width << "x" << height << ", shift " << shift;
      EXPECT_EQ(mask.area, std::ranges::count(expected, 1));
      EXPECT_EQ(mask.box, mask.area > 0 ? box : Box{});
      EXPECT_EQ(std::count(mask.runs.begin() + 1, mask.runs.end(), 0), 0);
    }
  }
}

class UpsamplerOn : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, UpsamplerOn, ::testing::Values("reference", "cuda"));

TEST_P(UpsamplerOn, GivesTheTracersMasks) {
  constexpr int kLogits = 16;
  for (const BackendReport& backend :
       GetParam() == std::string("cuda") ? survey_backends() : std::vector<BackendReport>{}) {
    if (backend.name == "cuda" && !backend.usable) GTEST_SKIP() << "no GPU: " << backend.problem;
  }
  const Upsampler upsampler(GetParam(), kLogits);
  const Tensor logits = random_tensor({3, kLogits, kLogits}, 1);
  const std::vector<int64_t> chosen{2, 0};
  for (const auto& [width, height] : {std::pair{70, 97}, {41, 64}, {9, 5}, {1, 1}}) {
    const MaskTracer tracer(Frame(width, height, 64), kLogits);
    for (const float threshold : {-9.0F, -1.0F, 0.0F, 9.0F}) {
      const std::vector<Mask> masks = upsampler.trace(tracer, logits, chosen, threshold);
      for (size_t i = 0; i < chosen.size(); ++i) {
        const Mask wanted = tracer.trace(logits.values<float>().subspan(chosen[i] * kLogits * kLogits), threshold);
        EXPECT_EQ(masks.at(i).runs, wanted.runs) << width << "x" << height << " above " << threshold;
        EXPECT_EQ(masks.at(i).box, wanted.box);
      }
    }
  }
}

TEST(Mask, PixelsComeBackFromTheLogitsThatAreMadeOfThem) {
  const Frame frame(96, 48, 64);
  RunWriter writer(96, 48);
  for (int x = 24; x < 60; ++x) writer.add(x, 12, 48);
  const Mask mask = std::move(writer).finish();
  const Mask traced = MaskTracer(frame, 16).trace(logits_of(mask, frame, 16).values<float>(), 0);
  EXPECT_EQ(traced.box, mask.box);
  EXPECT_GT(traced.area, 0.98 * static_cast<double>(mask.area));  // its corners are rounded
}

TEST(Mask, CountsAreThoseOfPycocotools) {
  const Mask mask{.width = 30, .height = 40, .runs = {0, 3, 82, 33, 7, 33, 1041, 1}};
  EXPECT_EQ(mask.coco_counts(), "03b2n0eM0ZP1PO");
  const Mask read = Mask::from_coco_counts(30, 40, mask.coco_counts());
  EXPECT_EQ(read.runs, mask.runs);
  EXPECT_EQ(read.area, 70);
  for (const char* wrong : {"03b2n0eM0ZP1", "03b2n0eM0ZP1PO9", "03b", "0 3", "O"}) {
    EXPECT_NE(complaint([&] { Mask::from_coco_counts(30, 40, wrong); }), "no error") << wrong;
  }
}

}  // namespace
}  // namespace pliant::testing
