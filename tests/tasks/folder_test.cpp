#include <cmath>
#include <sstream>

#include "support/scratch.h"
#include "tasks/folder/outline.h"
#include "tasks/folder/runner.h"
#include "tasks/json_text.h"
#include "tasks/patterns.h"

// tests/python/test_folders.py has whole runs.
namespace pliant::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename Inside>
Mask mask_of(int width, int height, const Inside& inside) {
  Mask mask{.width = width, .height = height, .box = {1e9, 1e9, 0, 0}, .runs = {0}};
  for (int x = 0; x < width; ++x) {
    for (int y = 0; y < height; ++y) {
      const bool is_in = inside(x, y);
      if (is_in != (mask.runs.size() % 2 == 0)) mask.runs.push_back(0);
      ++mask.runs.back();
      if (!is_in) continue;
      ++mask.area;
      Box& box = mask.box;
      box = {std::min<float>(box.x1, x), std::min<float>(box.y1, y), std::max<float>(box.x2, x + 1),
             std::max<float>(box.y2, y + 1)};
    }
  }
  return mask;
}

/// By the even-odd rule, at the pixel's centre.
bool covers(const Polygon& polygon, int x, int y) {
  bool inside = false;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Vertex a = polygon[i];
    const Vertex b = polygon[(i + 1) % polygon.size()];
    if ((a.y > y) != (b.y > y) && a.x + (y + 0.5 - a.y) * (b.x - a.x) / (b.y - a.y) > x + 0.5) inside = !inside;
  }
  return inside;
}

TEST(Outline, OfAFrameIsItsFourCorners) {
  const Mask frame = mask_of(9, 7, [](int x, int y) { return x == 0 || x == 8 || y == 0 || y == 6 || x * y == 9; });
  EXPECT_THAT(outlines_of(frame), ElementsAre(Polygon{{0, 0}, {9, 0}, {9, 7}, {0, 7}}));
  EXPECT_THAT(outlines_of(mask_of(3, 3, [](int, int) { return false; })), ElementsAre());
}

TEST(Outline, PixelsThatTouchAtACornerAreApart) {
  EXPECT_THAT(outlines_of(mask_of(2, 2, [](int x, int y) { return x == y; })),
              ElementsAre(Polygon{{0, 0}, {1, 0}, {1, 1}, {0, 1}}, Polygon{{1, 1}, {2, 1}, {2, 2}, {1, 2}}));
}

TEST(Outline, JoinedPartsCoverTheMaskWithFewCorners) {
  const auto inside = [](int x, int y) {
    return std::hypot(x - 60, y - 70) < 50 + 6 * std::sin(y / 7.0) || std::hypot(x - 170, y - 10) < 25;
  };
  const Mask mask = mask_of(200, 150, [&](int x, int y) { return inside(x, y) || (x == 190 && y == 140); });
  const std::vector<Polygon> parts = outlines_of(mask);
  ASSERT_EQ(parts.size(), 2);
  const Polygon whole = joined(parts);
  EXPECT_LT(whole.size(), 120);
  EXPECT_LT(mask_of(200, 150, [&](int x, int y) { return inside(x, y) != covers(whole, x, y); }).area, mask.area / 100);

  std::istringstream line(yolo_text({.objects = {object_of(mask)}, .width = 200, .height = 150}));
  Polygon read;
  line.ignore(1);
  for (double x = 0, y = 0; line >> x >> y;)
    read.push_back({static_cast<int>(std::floor(x * 200 + 0.5)), static_cast<int>(std::floor(y * 150 + 0.5))});
  EXPECT_EQ(read, whole);
}

TEST(Outline, OfNoiseStaysInThePicture) {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    for (const Polygon& part : outlines_of(mask_of(23, 17, [&](int, int) { return random() % 8 <= round % 7U; }))) {
      EXPECT_GE(part.size(), 3);
      for (const Vertex v : part) EXPECT_TRUE(v.x >= 0 && v.x <= 23 && v.y >= 0 && v.y <= 17);
    }
  }
}

TEST(Findings, TextStaysText) { EXPECT_EQ(json_string("é\"\\\n\t\xff"), "\"é\\\"\\\\\\n\\u0009\uFFFD\""); }

class BoxRun : public ::testing::Test {
 protected:
  BoxRun() {
    for (const int width : {100, 33, 200}) pattern(width, 50).save(scratch_.path(std::to_string(width) + ".png"));
  }

  /// The detector refuses a width of 33.
  size_t run(const std::vector<std::string>& classes, const OutputPaths& outputs) const {
    const PictureTask task{.batch = 3,
                           .open = [&] { return classes; },
                           .answer =
                               [](std::span<const Picture> batch) {
                                 for (const Picture& picture : batch) {
                                   if (picture.width() == 33) throw Error(ErrorKind::kRefused, "not 33");
                                 }
                                 return std::vector(batch.size(), Findings{{{"café", 1, 0.5F, {10, 20, 60, 45.5F}}}});
                               }};
    return run_folder(task, {.arguments = {scratch_.path("")}, .outputs = outputs, .report = [](const Findings&) {}});
  }
  std::string read(const std::string& name) const { return read_text(scratch_.path(name)); }

  Scratch scratch_;
};

TEST_F(BoxRun, WritesEachKindOfLabels) {
  const std::string out = scratch_.path("out");
  EXPECT_EQ(run({"tea", "café"}, {.drawings = out, .yolo = out, .labelme = out, .coco = out + "/coco.json"}), 1);
  EXPECT_EQ(read("out/200.txt"), "1 0.175000 0.655000 0.250000 0.510000\n");
  EXPECT_EQ(read("out/classes.txt"), "tea\ncafé\n");
  EXPECT_THAT(read("out/100.json"),
              HasSubstr(R"("points": [[10, 20], [60, 45.5]], "group_id": null, "shape_type": "rectangle")"));
  EXPECT_THAT(read("out/coco.json"),
              HasSubstr(R"("image_id":2,"category_id":2,"score":0.5,"bbox":[10,20,50,25.5],"area":1275,)"));
  EXPECT_THAT(read("out/coco.json"), HasSubstr(R"({"id":2,"name":"café"})"));

  const Picture drawn = Picture::load(out + "/100.boxes.png");
  const Picture plain = pattern(100, 50);
  const auto differs = [&](int x, int y) {
    return !std::equal(drawn.pixel(x, y), drawn.pixel(x, y) + 3, plain.pixel(x, y));
  };
  EXPECT_TRUE(differs(10, 30) && differs(59, 30) && differs(20, 15));
  EXPECT_FALSE(differs(9, 30) || differs(60, 30) || differs(30, 30));
}

TEST_F(BoxRun, AModelThatCountsAsCocoDoesKeepsItsIds) {
  run({"N/A", "café"}, {.coco = scratch_.path("coco.json")});
  EXPECT_THAT(read("coco.json"), HasSubstr(R"("category_id":1,)"));
}

}  // namespace
}  // namespace pliant::testing
