#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <thread>

#include "graph/builder.h"
#include "graph/model_data.h"
#include "pliant/detect.h"

// The families are checked against their own libraries in tests/python/test_detectors.py.
namespace pliant::testing {
namespace {

/// A YOLO26 of 128 pixels. It finds one box of class 1, whose score is the picture's brightness.
Model brightness_detector() {
  constexpr int64_t kRows = 300;
  GraphBuilder net("detector");
  const std::string pixels = net.input("images", DType::kF32, {1, 3, 128, 128});
  std::vector<float> rows{4, 8, 16, 24, 0, 1};
  std::vector<float> score_place{0, 0, 0, 0, 1};
  rows.resize(kRows * 6);
  score_place.resize(kRows * 6);
  const std::string brightness = net.op("ReduceMean", {pixels}, {{"keepdims", int64_t{0}}});
  const std::string score = net.op("Mul", {brightness, net.constant(Tensor::of({1, kRows, 6}, score_place))});
  net.output("output0", net.op("Add", {score, net.constant(Tensor::of({1, kRows, 6}, rows))}));
  return Model(std::make_shared<ModelData>(ModelData{.source = "brightness", .graphs = {std::move(net).finish()}}));
}

Picture grey_square(int side, int level) {
  Picture picture(side, side);
  std::ranges::fill(picture.bytes(), static_cast<uint8_t>(level));
  return picture;
}

TEST(Detector, GivesNamedBoxesInThePicturesPixels) {
  const Detector detector(brightness_detector(), {.device = "reference"}, {"cat", "dog"});
  EXPECT_EQ(detector.family(), "YOLO26");
  const std::vector<Detection> found = detector.detect(grey_square(256, 204));
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].box, (Box{8, 16, 32, 48}));
  EXPECT_EQ(found[0].label, "dog");
  EXPECT_NEAR(found[0].score, 0.8, 1e-4);
  EXPECT_THAT(detector.detect(grey_square(256, 204), {.threshold = 0.9F}), ::testing::IsEmpty());
}

TEST(Detector, GivesEachThreadItsOwnAnswers) {
  const Detector detector(brightness_detector(), {.device = "reference"});
  std::array<std::jthread, 4> threads;
  for (int k = 0; k < std::ssize(threads); ++k) {
    threads[k] = std::jthread([&detector, scale = k + 1] {
      for (int level = 100 + scale; level < 200; level += 8) {
        const std::vector<Detection> found = detector.detect(grey_square(128 * scale, level));
        ASSERT_EQ(found.size(), 1U);
        EXPECT_NEAR(found[0].score, level / 255.0, 1e-4);
        EXPECT_FLOAT_EQ(found[0].box.x2, static_cast<float>(16 * scale));
      }
    });
  }
}

}  // namespace
}  // namespace pliant::testing
