#include "pliant/picture.h"

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/file.h"
#include "formats/identify.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/size.h"

namespace pliant {
namespace {

using Decoder = Picture (*)(std::string_view);

Decoder decoder_for(FileKind kind) {
  switch (kind) {
    case FileKind::kJpeg: return decode_jpeg;
    case FileKind::kPng: return decode_png;
    case FileKind::kWebp: return decode_webp;
    case FileKind::kBmp: return decode_bmp;
    default: return nullptr;
  }
}

}  // namespace

void check_within_limits(int64_t width, int64_t height) {
  if (width < 1 || height < 1) fail("a picture of {}x{} has no pixels", width, height);
  if (width > Picture::kLongestSide || height > Picture::kLongestSide || width * height > Picture::kMostPixels) {
    fail("a picture of {}x{} is too large: the limits are {} pixels a side and {} million in all", width, height,
         Picture::kLongestSide, Picture::kMostPixels / 1'000'000);
  }
}

Picture::Picture(int64_t width, int64_t height) : width_(static_cast<int>(width)), height_(static_cast<int>(height)) {
  check_within_limits(width, height);
  bytes_.resize(static_cast<size_t>(width * height) * kChannels);
}

Picture Picture::load(const std::string& path) { return decode(MappedFile::open(path)->bytes(), path); }

Picture Picture::decode(std::string_view bytes, const std::string& name) {
  const Decoder decoder = decoder_for(identify(bytes));
  if (decoder == nullptr) fail_wrong_kind(name, bytes, "a JPEG, PNG, WebP or BMP picture");
  try {
    return decoder(bytes);
  } catch (const Error& error) {
    fail_again(error, "cannot read {}: {}", name, error.what());
  }
}

PictureSize upright_size(std::string_view bytes, const std::string& name) {
  const FileKind kind = identify(bytes);
  try {
    if (kind == FileKind::kJpeg) return jpeg_size(bytes);
    if (const auto size = kind == FileKind::kPng ? png_size(bytes) : std::nullopt) return *size;
  } catch (const Error& error) {
    fail_again(error, "cannot read {}: {}", name, error.what());
  }
  const Picture picture = Picture::decode(bytes, name);
  return {picture.width(), picture.height()};
}

PictureExtras decode_extras(std::string_view bytes) {
  switch (identify(bytes)) {
    case FileKind::kPng: return png_extras(bytes);
    case FileKind::kWebp: return webp_extras(bytes);
    case FileKind::kBmp: return bmp_extras(bytes);
    default: return {};
  }
}

Picture picked_from(const uint8_t* samples, int width, int height, size_t first, size_t pixel_step,
                    size_t channel_step) {
  Picture picture(width, height);
  const std::span<uint8_t> bytes = picture.bytes();
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = samples[first + i / Picture::kChannels * pixel_step + i % Picture::kChannels * channel_step];
  }
  return picture;
}

void check_picture_name(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension != "png" && extension != "jpg" && extension != "jpeg") {
    fail("cannot write {}: a picture's name must end in .png, .jpg or .jpeg", path);
  }
}

void Picture::save(const std::string& path) const {
  check_picture_name(path);
  write_file(path, extension_of(path) == "png" ? encode_png(*this) : encode_jpeg(*this));
}

}  // namespace pliant
