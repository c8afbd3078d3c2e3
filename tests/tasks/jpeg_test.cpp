#include <cstdio>
#include <cstdlib>
#include <random>

// jpeglib.h needs <cstdio>.
// clang-format off
#include <jpeglib.h>
// clang-format on

#include "support/scratch.h"
#include "tasks/patterns.h"
#include "tasks/picture/codecs.h"

namespace pliant::testing {
namespace {

using ::testing::HasSubstr;

struct Coding {
  J_COLOR_SPACE colours = JCS_YCbCr;
  int across = 2;
  int down = 2;
  int quality = 90;
  bool has_own_tables = false;
  unsigned units_between_restarts = 0;
  bool is_progressive = false;
  bool is_arithmetic = false;
  bool has_scan_for_each_colour = false;
};

/// A slope from top to bottom, so that a band starts far from zero, under as much noise as is asked for.
std::string jpeg_file(int width, int height, const Coding& coding, int noise = 60) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&codec);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&codec, &bytes, &size);
  codec.image_width = width;
  codec.image_height = height;
  const bool has_inks = coding.colours == JCS_CMYK || coding.colours == JCS_YCCK;
  codec.input_components = has_inks ? 4 : 3;
  codec.in_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&codec);
  jpeg_set_colorspace(&codec, coding.colours);
  jpeg_set_quality(&codec, coding.quality, TRUE);
  for (int part = 0; part < codec.num_components; ++part) {
    codec.comp_info[part].h_samp_factor = part == 0 ? coding.across : 1;
    codec.comp_info[part].v_samp_factor = part == 0 ? coding.down : 1;
  }
  codec.optimize_coding = coding.has_own_tables ? TRUE : FALSE;
  codec.restart_interval = coding.units_between_restarts;
  if (coding.is_progressive) jpeg_simple_progression(&codec);
  codec.arith_code = coding.is_arithmetic ? TRUE : FALSE;
  const std::array<jpeg_scan_info, 3> scans{{{1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}}};
  if (coding.has_scan_for_each_colour) {
    codec.scan_info = scans.data();
    codec.num_scans = scans.size();
  }
  jpeg_start_compress(&codec, TRUE);
  std::minstd_rand random(1);
  std::vector<uint8_t> row(static_cast<size_t>(width) * codec.input_components);
  for (int y = 0; y < height; ++y) {
    for (uint8_t& sample : row) sample = static_cast<uint8_t>(128 + 127 * y / height + random() % (noise + 1));
    JSAMPROW samples = row.data();
    jpeg_write_scanlines(&codec, &samples, 1);
  }
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

bool is_the_same_in_bands(const std::string& file, size_t bands) {
  return decode_jpeg_in_bands(file, bands) == decode_jpeg_whole(file);
}

TEST(Jpeg, IsRefusedIfCutInAnyCoding) {
  for (const Coding& coding :
       {Coding{}, {.is_progressive = true}, {.is_arithmetic = true}, {.has_scan_for_each_colour = true}}) {
    const std::string file = jpeg_file(64, 64, coding);
    EXPECT_EQ(decode_jpeg(file).width(), 64);
    for (const size_t size : {file.size() * 2 / 3, file.rfind("\xff\xda")}) {
      EXPECT_THAT(complaint([&] { decode_jpeg(file.substr(0, size)); }), HasSubstr("truncated")) << size;
    }
  }
}

TEST(JpegBands, AreExactForEveryCoding) {
  std::minstd_rand random(2);
  for (const J_COLOR_SPACE colours : {JCS_YCbCr, JCS_GRAYSCALE, JCS_RGB, JCS_CMYK, JCS_YCCK}) {
    for (const auto& [across, down] : {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {3, 2}}) {
      for (const unsigned restarts : {0, 1, 3, 4, 50}) {
        const Coding coding{colours, across, down, std::array{20, 90, 100}[random() % 3], random() % 2 == 0, restarts};
        const auto width = static_cast<int>(1 + random() % 70);
        const auto height = static_cast<int>(1 + random() % 200);
        EXPECT_TRUE(is_the_same_in_bands(jpeg_file(width, height, coding, random() % 256), 2 + random() % 7))
            << width << "x" << height << ", colours " << colours << ", " << across << "x" << down << ", " << restarts;
      }
    }
  }
}

TEST(JpegBands, AreExactForEveryHeight) {
  for (int height = 1; height < 70; ++height) EXPECT_TRUE(is_the_same_in_bands(jpeg_file(19, height, {}), 8)) << height;
}

TEST(JpegBands, StartWhereTheFilesTableHasNoCodeForTheDifference) {
  EXPECT_TRUE(is_the_same_in_bands(jpeg_file(16, 2000, {.quality = 100, .has_own_tables = true}, 0), 8));
}

TEST(JpegBands, LeaveAProgressiveFileWhole) {
  const std::string file = jpeg_file(400, 400, {.is_progressive = true});
  EXPECT_FALSE(decode_jpeg_in_bands(file, 4));
  EXPECT_TRUE(decode_jpeg(file) == decode_jpeg_whole(file));
}

TEST(JpegBands, LeaveTheComplaintAboutACutFileToTheWhole) {
  const std::string file = encode_jpeg(pattern(521, 347));
  for (const size_t size : {file.size() / 4, file.size() - 30}) {
    EXPECT_FALSE(decode_jpeg_in_bands(file.substr(0, size), 4));
    EXPECT_THAT(complaint([&] { decode_jpeg(file.substr(0, size)); }), HasSubstr("truncated"));
  }
}

TEST(JpegBands, GiveUpOnADamagedFileOrAgreeWithTheWhole) {
  std::minstd_rand random(3);
  for (const unsigned restarts : {0, 2}) {
    const std::string whole = jpeg_file(40, 90, {.has_own_tables = true, .units_between_restarts = restarts});
    int agreed = 0;
    for (int round = 0; round < 300; ++round) {
      std::string file = whole;
      file[random() % file.size()] ^= static_cast<char>(1 << random() % 8);
      std::optional<Picture> picture;
      try {
        picture = decode_jpeg_in_bands(file, 3);
      } catch (const Error&) {
        continue;
      }
      if (!picture) continue;
      ASSERT_TRUE(picture == decode_jpeg_whole(file)) << round;
      ++agreed;
    }
    EXPECT_GT(agreed, 30);
    EXPECT_LT(agreed, 300);
  }
}

}  // namespace
}  // namespace pliant::testing
