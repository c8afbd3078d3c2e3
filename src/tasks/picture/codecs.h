#pragma once

#include <csetjmp>
#include <optional>
#include <string>
#include <string_view>

#include "pliant/picture.h"

// Decoders return the picture upright. Their errors do not name the file.
namespace pliant {

/// In bands where it can, with the cores shared among the calls in progress. Both ways give the same pixels.
Picture decode_jpeg(std::string_view bytes);
/// On several threads. Absent if the file has several scans, or is damaged.
std::optional<Picture> decode_jpeg_in_bands(std::string_view bytes, size_t most_bands);
Picture decode_jpeg_whole(std::string_view bytes);
Picture decode_png(std::string_view bytes);
Picture decode_webp(std::string_view bytes);
Picture decode_bmp(std::string_view bytes);

/// What a Picture leaves out of a file, as pictures of the same size. Each is absent if the file does not hold it.
struct PictureExtras {
  /// The alpha channel, as grey.
  std::optional<Picture> opacity;
  /// The lower 8 bits of 16.
  std::optional<Picture> low_bytes;
};
/// These take files that decode.
PictureExtras decode_extras(std::string_view bytes);
PictureExtras png_extras(std::string_view bytes);
PictureExtras webp_extras(std::string_view bytes);
PictureExtras bmp_extras(std::string_view bytes);
/// A picture whose channel c of pixel i is `samples[first + i * pixel_step + c * channel_step]`.
Picture picked_from(const uint8_t* samples, int width, int height, size_t first, size_t pixel_step,
                    size_t channel_step);

std::string encode_jpeg(const Picture& picture);
std::string encode_png(const Picture& picture);

/// Throws unless Picture::save knows the name's ending.
void check_picture_name(const std::string& path);

/// Runs calls into a C library that reports errors by longjmp, and says whether they finished. The jump skips
/// destructors, so `calls` must create no object that has one.
template <typename Calls>
bool completes(std::jmp_buf& escape, const Calls& calls) {
  if (setjmp(escape) != 0) return false;
  calls();
  return true;
}

}  // namespace pliant
