#include "tasks/label/labels.h"

#include <gmock/gmock.h>

// tests/python/test_label.py checks label files through the server.
namespace pliant::testing {
namespace {

TEST(LabelFile, ReadsTheSameAfterSavingWhateverTheOrderOfAShapesKeys) {
  const std::string file = R"({"imagePath": "a.jpg", "imageWidth": 64, "imageHeight": 48, "shapes": [
    {"track": 7, "flags": {"hidden": true}, "group_id": "left", "text": null, "label": "cat", "points": [[4, 4]]}]})";
  const Labels labels = parse_label_file(file, "a.json");
  EXPECT_THAT(labels.shapes.at(0).rest, ::testing::HasSubstr(R"("track":7)"));
  EXPECT_TRUE(parse_label_file(label_file_text(labels, file), "a.json") == labels);
}

}  // namespace
}  // namespace pliant::testing
