#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>

// jerror.h needs jpeglib.h, which needs <cstdio>.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/fail.h"
#include "base/parallel.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/orientation.h"
#include "tasks/picture/size.h"

namespace pliant {
namespace {

constexpr int kQuality = 92;
constexpr int kExifMarker = JPEG_APP0 + 1;
/// More threads gain little, since the last must read every code. A smaller band is not worth starting a thread.
constexpr size_t kMostBands = 4;
constexpr size_t kLeastBandBytes = size_t{128} << 10;

/// By default libjpeg prints its errors and exits, and paints the rest of a truncated picture grey.
struct Errors : jpeg_error_mgr {
  Errors() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr codec) { std::longjmp(static_cast<Errors*>(codec->err)->escape, 1); };
    emit_message = [](j_common_ptr codec, int /*level*/) {
      auto& errors = *static_cast<Errors*>(codec->err);
      if (errors.msg_code == JWRN_JPEG_EOF) errors.reached_end = true;
      if (errors.msg_code == JWRN_HIT_MARKER) codec->err->error_exit(codec);
    };
  }

  template <typename Codec, typename Calls>
  void run(Codec& codec, const Calls& calls) {
    if (completes(escape, calls)) return;
    if (reached_end) fail("it is truncated");
    std::array<char, JMSG_LENGTH_MAX> message{};
    format_message(reinterpret_cast<j_common_ptr>(&codec), message.data());
    fail("{}", message.data());
  }

  std::jmp_buf escape{};
  bool reached_end = false;
};

/// JPEG files store inks inverted, as Photoshop does: 255 is none.
void inks_to_rgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = static_cast<uint8_t>((inks[at + ink] * inks[at + 3] + 127) / 255);
  }
}

/// A file whose header has been read.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) {
    errors_.run(codec_, [&] {
      jpeg_create_decompress(&codec_);
      jpeg_mem_src(&codec_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&codec_, kExifMarker, 0xffff);
      jpeg_read_header(&codec_, TRUE);
    });
  }

  PictureSize size() const { return {static_cast<int>(codec_.image_width), static_cast<int>(codec_.image_height)}; }

  std::string_view exif() const {
    for (jpeg_saved_marker_ptr marker = codec_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif")) return data;
    }
    return {};
  }

  /// A file of several scans is read whole before its first row, so skipping rows would save little.
  bool skips_rows_cheaply() { return jpeg_has_multiple_scans(&codec_) == 0 && codec_.arith_code == 0; }

  /// The rows that are coded together.
  int block_height() const { return codec_.max_v_samp_factor * DCTSIZE; }

  /// Once only. `top` is a multiple of block_height().
  void start_at(int top) {
    if (!has_inks()) codec_.out_color_space = JCS_RGB;
    errors_.run(codec_, [&] {
      jpeg_start_decompress(&codec_);
      if (top > 0) jpeg_skip_scanlines(&codec_, top);
    });
  }

  void read_until(int bottom, Picture& picture) {
    std::vector<uint8_t> inks(has_inks() ? size_t{4} * picture.width() : 0);
    errors_.run(codec_, [&] {
      for (auto y = static_cast<int>(codec_.output_scanline); y < bottom; ++y) {
        JSAMPROW row = has_inks() ? inks.data() : picture.pixel(0, y);
        jpeg_read_scanlines(&codec_, &row, 1);
        inks_to_rgb(inks, picture.pixel(0, y));
      }
    });
    // A progressive file that is cut between two scans decodes without complaint, only blurred.
    if (errors_.reached_end && codec_.progressive_mode != 0) fail("it is truncated");
  }

 private:
  bool has_inks() const { return codec_.out_color_space == JCS_CMYK; }

  Errors errors_;
  jpeg_decompress_struct codec_{.err = &errors_};
  std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup_{&codec_,
                                                                                       jpeg_destroy_decompress};
};

/// The first row of each band, and then the height. A thread must still read the codes of the rows above its band, so
/// each band is lower than the last, and all end together.
std::vector<int> band_edges(int height, int block_height, size_t bands) {
  constexpr double kShareBeyondCodes = 0.55;
  const auto share_above = [](size_t band) { return 1 - std::pow(kShareBeyondCodes, band); };
  std::vector<int> edges{0};
  for (size_t band = 1; band < bands; ++band) {
    const int edge = static_cast<int>(height * share_above(band) / share_above(bands)) / block_height * block_height;
    if (edge > edges.back()) edges.push_back(edge);
  }
  edges.push_back(height);
  return edges;
}

}  // namespace

PictureSize jpeg_size(std::string_view bytes) {
  const Decoder decoder(bytes);
  PictureSize size = decoder.size();
  if (lies_sideways(decoder.exif())) std::swap(size.width, size.height);
  return size;
}

Picture decode_jpeg_with(std::string_view bytes, size_t most_threads) {
  Decoder first(bytes);
  const PictureSize size = first.size();
  check_within_limits(size.width, size.height);
  const size_t pixel_bytes = size_t{Picture::kChannels} * size.width * size.height;
  const size_t bands = first.skips_rows_cheaply() ? std::min(most_threads, pixel_bytes / kLeastBandBytes) : 1;
  const std::vector<int> edges = band_edges(size.height, first.block_height(), bands);

  // The lowest band takes longest. It starts first, and the top one makes the picture while the others skip.
  std::optional<Picture> picture;
  std::mutex making;
  const auto read_band = [&](Decoder& decoder, size_t band) {
    decoder.start_at(edges[band]);
    if (const std::lock_guard lock(making); !picture) picture.emplace(size.width, size.height);
    decoder.read_until(edges[band + 1], *picture);
  };
  run_in_parallel(edges.size() - 1, [&](size_t turn) {
    const size_t band = edges.size() - 2 - turn;
    if (band == 0) return read_band(first, 0);
    Decoder own(bytes);
    read_band(own, band);
  });
  return upright(std::move(picture).value(), first.exif());
}

Picture decode_jpeg(std::string_view bytes) {
  static std::atomic<size_t> in_progress = 0;
  const size_t share = usable_cores() / ++in_progress;
  const std::unique_ptr<std::atomic<size_t>, void (*)(std::atomic<size_t>*)> leaving(&in_progress,
                                                                                     [](auto* count) { --*count; });
  return decode_jpeg_with(bytes, std::min(share, kMostBands));
}

std::string encode_jpeg(const Picture& picture) {
  Errors errors;
  jpeg_compress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_compress_struct, decltype(&jpeg_destroy_compress)> cleanup(&codec, jpeg_destroy_compress);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  errors.run(codec, [&] {
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &bytes, &size);
    codec.image_width = picture.width();
    codec.image_height = picture.height();
    codec.input_components = Picture::kChannels;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, kQuality, TRUE);
    // Colour at full resolution keeps thin outlines sharp.
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&codec, TRUE);
    for (int y = 0; y < picture.height(); ++y) {
      auto* row = const_cast<JSAMPROW>(picture.pixel(0, y));
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace pliant
