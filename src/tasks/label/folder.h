#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pliant/picture.h"
#include "tasks/label/labels.h"
#include "tasks/picture/size.h"

namespace pliant {

/// What a picture's label file held when it was read.
struct StoredLabels {
  Labels labels;
  /// Its name inside the folder, whether it exists or not.
  std::string file;
  /// Follows the file's content. Empty if there is no file.
  std::string version;
  /// Why it cannot be read, if so.
  std::string problem;
  /// The file was made for a larger or smaller copy of the picture.
  bool is_scaled = false;
};

/// A folder of pictures with a label file beside each. Pictures go by their names inside it, such as "night/17.jpg",
/// and nothing outside it is read or written, even through a link. Several threads may use it.
class LabelFolder {
 public:
  /// Throws unless it is a folder with pictures.
  explicit LabelFolder(const std::string& path);

  /// Absolute, with no links.
  const std::string& path() const { return root_; }
  /// Lists the folder again.
  void rescan();
  /// Sorted, with "2.jpg" before "10.jpg".
  std::vector<std::string> pictures() const;
  bool has(const std::string& picture) const;

  Picture load_picture(const std::string& picture) const;
  /// These change when the file does, and are cheap: they do not read it.
  std::string picture_stamp(const std::string& picture) const;
  std::string label_stamp(const std::string& picture) const;

  /// "a.json" for "a.jpg". If "a.png" is there too, the one that does not own "a.json" has its whole name before
  /// ".json".
  std::string label_file(const std::string& picture) const;
  StoredLabels read(const std::string& picture) const;
  /// The same in the pixels of the picture as it is now, unless that cannot be read. A file that does not fit it has a
  /// problem.
  StoredLabels read_fitted(const std::string& picture) const;
  /// Replaces the label file in one step and returns its new version, unless it no longer has the version `expected`.
  /// Throws for a file that cannot be read, and leaves it as it is.
  std::optional<std::string> save(const std::string& picture, Labels labels, const std::string& expected);

  /// Deletes the half-written files that a killed process has left beside the label files.
  void remove_drafts() const;

 private:
  struct Listing {
    std::vector<std::string> pictures;
    /// By a label file's name less ".json", the pictures that it could belong to, the likeliest first.
    std::map<std::string, std::vector<std::string>> claims;
  };

  std::shared_ptr<const Listing> listing() const;
  void check_listed(const std::string& picture) const;
  /// Where a name leads. Throws if that is outside the folder.
  std::string confined(const std::string& name) const;
  /// Nothing if there is no such file.
  std::optional<std::string> bytes_of(const std::string& name) const;
  std::optional<std::string> text_of(const std::string& name) const;
  std::optional<Labels> labels_if_readable(const std::string& file) const;
  std::string owner_of(const std::string& stem) const;
  std::optional<PictureSize> size_if_readable(const std::string& picture) const;

  std::string root_;
  mutable std::mutex listing_mutex_;
  std::shared_ptr<const Listing> listing_;
  std::mutex saving_;
  mutable std::mutex sizes_mutex_;
  /// By picture, with its stamp.
  mutable std::map<std::string, std::pair<std::string, PictureSize>> sizes_;
};

}  // namespace pliant
