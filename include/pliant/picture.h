#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

/// 8-bit red, green and blue, row by row from the top left.
class Picture {
 public:
  static constexpr int kChannels = 3;
  static constexpr int kLongestSide = 65'500;
  static constexpr int64_t kMostPixels = 250'000'000;

  /// A black picture. Throws if it has no pixels, or is past the limits above.
  Picture(int64_t width, int64_t height);

  /// Reads JPEG, PNG, WebP or BMP, whatever the file is called. The picture is turned upright as its EXIF data says,
  /// and transparency is dropped.
  static Picture load(const std::string& path);
  /// The same for a file in memory. `name` is for messages.
  static Picture decode(std::string_view bytes, const std::string& name = "the picture");
  /// Writes PNG or JPEG, as the name's ending says.
  void save(const std::string& path) const;

  /// Bilinear with antialiasing. It gives the same bytes as Pillow, which most models were trained through.
  Picture resized(int width, int height) const;

  int width() const { return width_; }
  int height() const { return height_; }
  std::span<uint8_t> bytes() { return bytes_; }
  std::span<const uint8_t> bytes() const { return bytes_; }
  uint8_t* pixel(int x, int y) { return &bytes_[offset(x, y)]; }
  const uint8_t* pixel(int x, int y) const { return &bytes_[offset(x, y)]; }

  bool operator==(const Picture&) const = default;

 private:
  size_t offset(int x, int y) const { return (static_cast<size_t>(y) * width_ + x) * kChannels; }

  int width_;
  int height_;
  std::vector<uint8_t> bytes_;
};

}  // namespace pliant
