#include "pliant/picture.h"

#include "support/scratch.h"
#include "tasks/patterns.h"
#include "tasks/picture/codecs.h"

// tests/python/test_pictures.py checks every kind of file against Pillow.
namespace pliant::testing {
namespace {

using ::testing::HasSubstr;

// The fingerprints are those of Image.resize(size, Image.BILINEAR) in Pillow 13, on the same pattern.
TEST(Picture, ResizesToTheSameBytesAsPillow) {
  const Picture picture = pattern(97, 61);
  EXPECT_EQ(fingerprint(picture.resized(256, 161).bytes()), 2596210224U);
  EXPECT_EQ(fingerprint(picture.resized(32, 20).bytes()), 3563855477U);
  EXPECT_EQ(fingerprint(picture.resized(96, 200).bytes()), 1603744550U);
  EXPECT_EQ(fingerprint(picture.resized(1, 1).bytes()), 117174U);
  EXPECT_EQ(picture.resized(97, 61), picture);
}

TEST(Picture, PngIsLossless) { EXPECT_EQ(Picture::decode(encode_png(pattern(31, 17))), pattern(31, 17)); }

TEST(Picture, SurvivesTruncationAndDamage) {
  for (const std::string& whole : {encode_png(pattern(24, 16)), encode_jpeg(pattern(24, 16))}) {
    for (size_t size = 8; size + 24 < whole.size(); size += 7) {
      EXPECT_THAT(complaint([&] { Picture::decode(whole.substr(0, size)); }), HasSubstr("truncated")) << size;
    }
    EXPECT_GT(refusals_of_damaged(whole, 300, [](const std::string& bytes) { Picture::decode(bytes); }), 30);
  }
}

TEST(Picture, HasLimits) {
  EXPECT_THAT(complaint([] { Picture(0, 5); }), HasSubstr("no pixels"));
  EXPECT_THAT(complaint([] { Picture(60'000, 60'000); }), HasSubstr("too large"));
  EXPECT_THAT(complaint([] { pattern(2, 2).save("a.gif"); }), HasSubstr(".png"));
}

}  // namespace
}  // namespace pliant::testing
