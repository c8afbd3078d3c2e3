#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/recent_cache.h"
#include "pliant/box.h"
#include "tasks/label/folder.h"

namespace pliant::serve {

/// A folder's pictures, upright. The last few stay decoded, since the page asks for part after part of one.
class DecodedPictures {
 public:
  explicit DecodedPictures(const LabelFolder& folder) : folder_(folder) {}

  /// The same for as long as the picture's file is.
  std::string key_of(const std::string& picture) const { return picture + "/" + folder_.picture_stamp(picture); }
  std::shared_ptr<const Picture> get(const std::string& picture);

 private:
  /// The open picture and the two beside it.
  static constexpr size_t kKept = 3;

  const LabelFolder& folder_;
  RecentCache<std::string, Picture> recent_{kKept};
};

struct PictureView {
  std::string bytes;
  std::string content_type;
};

/// The page shows these in place of the file. So it sees the pixels that the model sees, whatever a browser makes of
/// EXIF data or CMYK, and a huge picture passes through a tunnel a screenful at a time.
/// `region` is the whole picture by default, and is shrunk until no side is longer than `longest_side`.
PictureView view_of(const Picture& picture, const std::optional<Box>& region, int longest_side);

}  // namespace pliant::serve
