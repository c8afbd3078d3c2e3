#include <png.h>

#include <array>
#include <cstdio>

#include "base/fail.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/orientation.h"
#include "tasks/picture/size.h"

namespace pliant {
namespace {

/// libpng's simplified reader applies gamma and blends alpha, so its pixels would differ from everyone else's.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture read() {
    read_header();
    Picture picture(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
    run([&] {
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
    });
    const std::string_view exif = read_pixels(picture.bytes());
    return upright(std::move(picture), exif);
  }

  PictureSize read_size() {
    read_header();
    return {static_cast<int>(png_get_image_width(png_, info_)), static_cast<int>(png_get_image_height(png_, info_))};
  }

  PictureExtras read_extras() {
    read_header();
    const auto width = static_cast<int>(png_get_image_width(png_, info_));
    const auto height = static_cast<int>(png_get_image_height(png_, info_));
    const bool has_alpha =
        (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    const size_t sample_bytes = png_get_bit_depth(png_, info_) == 16 ? 2 : 1;
    if (!has_alpha && sample_bytes == 1) return {};
    const size_t pixel_bytes = (has_alpha ? 4 : 3) * sample_bytes;
    std::vector<uint8_t> samples(pixel_bytes * width * height);
    const std::string_view exif = read_pixels(samples);
    const auto plane = [&](size_t first, size_t channel_step) {
      return upright(picked_from(samples.data(), width, height, first, pixel_bytes, channel_step), exif);
    };
    PictureExtras extras;
    if (has_alpha) extras.opacity = plane(3 * sample_bytes, 0);
    if (sample_bytes == 2) extras.low_bytes = plane(1, 2);  // the high byte comes first
    return extras;
  }

 private:
  void read_header() {
    if (info_ == nullptr) fail("libpng could not start");
    run([&] {
      png_set_read_fn(png_, this, on_read);
      png_read_info(png_, info_);
    });
  }

  /// Fills `samples` with RGB or RGBA, and returns the EXIF data.
  std::string_view read_pixels(std::span<uint8_t> samples) {
    std::vector<png_bytep> rows(png_get_image_height(png_, info_));
    const size_t row_bytes = samples.size() / rows.size();
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = &samples[y * row_bytes];
    run([&] {
      png_set_expand(png_);
      png_set_gray_to_rgb(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "its rows are of an unknown kind");
      png_read_image(png_, rows.data());
    });
    // EXIF data may follow the pixels. Damage there does not spoil them.
    completes(escape_, [&] { png_read_end(png_, info_); });
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return {reinterpret_cast<const char*>(exif), exif_bytes};
  }

  template <typename Calls>
  void run(const Calls& calls) {
    if (!completes(escape_, calls)) fail("{}", message_.data());
  }

  static void on_error(png_structp png, const char* message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.message_.data(), reader.message_.size(), "%s", message);
    std::longjmp(reader.escape_, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is truncated");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(out), count));
  }

  std::jmp_buf escape_{};
  std::array<char, 200> message_{};
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture decode_png(std::string_view bytes) { return PngReader(bytes).read(); }

std::optional<PictureSize> png_size(std::string_view bytes) {
  if (bytes.find("eXIf") != std::string_view::npos) return std::nullopt;
  return PngReader(bytes).read_size();
}

PictureExtras png_extras(std::string_view bytes) { return PngReader(bytes).read_extras(); }

std::string encode_png(const Picture& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.width()),
                  .height = static_cast<png_uint_32>(picture.height()),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.bytes().data(), 0, nullptr) == 0) {
    fail("cannot encode a PNG picture: {}", static_cast<const char*>(image.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace pliant
