#include <stb_image.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/fail.h"
#include "tasks/picture/codecs.h"

namespace pliant {
namespace {

/// stb reads zeros past the end of a file; this notices.
struct Stream {
  std::string_view unread;
  bool overrun = false;
};

constexpr stbi_io_callbacks kCallbacks{
    .read =
        [](void* user, char* out, int count) {
          auto& stream = *static_cast<Stream*>(user);
          const size_t copied = stream.unread.copy(out, static_cast<size_t>(count));
          stream.unread.remove_prefix(copied);
          stream.overrun = stream.overrun || copied == 0;
          return static_cast<int>(copied);
        },
    .skip =
        [](void* user, int count) {
          std::string_view& unread = static_cast<Stream*>(user)->unread;
          unread.remove_prefix(std::min(static_cast<size_t>(count), unread.size()));
        },
    .eof = [](void* user) { return static_cast<Stream*>(user)->unread.empty() ? 1 : 0; },
};

}  // namespace

Picture decode_bmp(std::string_view bytes) {
  int width = 0;
  int height = 0;
  int channels = 0;
  Stream stream{bytes};
  if (stbi_info_from_callbacks(&kCallbacks, &stream, &width, &height, &channels) == 0) {
    fail("it is damaged, or a compressed kind of BMP: save it as PNG");
  }
  const int64_t rows = std::abs(int64_t{height});  // negative in a file whose rows run downwards
  if (width * rows / 8 > static_cast<int64_t>(bytes.size())) fail("it is truncated");
  Picture picture(width, rows);
  stream = {bytes};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_callbacks(&kCallbacks, &stream, &width, &height, &channels, Picture::kChannels), stbi_image_free);
  if (stream.overrun) fail("it is truncated");
  if (!pixels || width != picture.width() || height != picture.height()) fail("it is damaged");
  std::copy_n(pixels.get(), picture.bytes().size(), picture.bytes().begin());
  return picture;
}

PictureExtras bmp_extras(std::string_view bytes) {
  int width = 0;
  int height = 0;
  int channels = 0;
  Stream stream{bytes};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> samples(
      stbi_load_from_callbacks(&kCallbacks, &stream, &width, &height, &channels, 4), stbi_image_free);
  if (!samples) fail("it is damaged");
  return {.opacity = picked_from(samples.get(), width, height, 3, 4, 0)};
}

}  // namespace pliant
