#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

// jerror.h needs jpeglib.h, which needs <cstdio>.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/fail.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/orientation.h"
#include "tasks/picture/size.h"

namespace pliant {
namespace {

constexpr int kQuality = 92;
constexpr int kExifMarker = JPEG_APP0 + 1;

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

std::string_view exif_of(const jpeg_decompress_struct& codec) {
  for (jpeg_saved_marker_ptr marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif")) return data;
  }
  return {};
}

/// JPEG files store inks inverted, as Photoshop does: 255 is none.
void inks_to_rgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = static_cast<uint8_t>((inks[at + ink] * inks[at + 3] + 127) / 255);
  }
}

void read_header(std::string_view bytes, jpeg_decompress_struct& codec, Errors& errors) {
  errors.run(codec, [&] {
    jpeg_create_decompress(&codec);
    jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&codec, kExifMarker, 0xffff);
    jpeg_read_header(&codec, TRUE);
  });
}

}  // namespace

PictureSize jpeg_size(std::string_view bytes) {
  Errors errors;
  jpeg_decompress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(&codec,
                                                                                            jpeg_destroy_decompress);
  read_header(bytes, codec, errors);
  PictureSize size{static_cast<int>(codec.image_width), static_cast<int>(codec.image_height)};
  if (lies_sideways(exif_of(codec))) std::swap(size.width, size.height);
  return size;
}

Picture decode_jpeg(std::string_view bytes) {
  Errors errors;
  jpeg_decompress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(&codec,
                                                                                            jpeg_destroy_decompress);
  read_header(bytes, codec, errors);
  Picture picture(codec.image_width, codec.image_height);
  const bool has_inks = codec.out_color_space == JCS_CMYK;
  if (!has_inks) codec.out_color_space = JCS_RGB;
  std::vector<uint8_t> inks(has_inks ? size_t{4} * picture.width() : 0);
  errors.run(codec, [&] {
    jpeg_start_decompress(&codec);
    for (int y = 0; y < picture.height(); ++y) {
      JSAMPROW row = has_inks ? inks.data() : picture.pixel(0, y);
      jpeg_read_scanlines(&codec, &row, 1);
      inks_to_rgb(inks, picture.pixel(0, y));
    }
  });
  // A progressive file that is cut between two scans decodes without complaint, only blurred.
  if (errors.reached_end && codec.progressive_mode != 0) fail("it is truncated");
  return upright(std::move(picture), exif_of(codec));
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
