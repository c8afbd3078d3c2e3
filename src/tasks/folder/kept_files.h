#pragma once

#include <string>
#include <string_view>

#include "tasks/folder/label_files.h"

// A file that a run writes for all its pictures may be there already, and hold someone's work.
namespace pliant {

/// How a run's own files begin.
inline constexpr std::string_view kCocoStart = R"({"info":{"description":"Labelled by a model"})";
inline constexpr std::string_view kJsonLinesStart = R"({"picture":")";

/// Throws if `path` is a regular file that is not empty and does not begin with `own_start`.
void check_replaceable(const std::string& path, std::string_view own_start);

/// A YOLO folder's list of classes, which also names those of other pictures' labels.
class ClassesFile {
 public:
  /// The file may be absent.
  explicit ClassesFile(std::string path);

  /// Throws if the file gives the class another name. A class's own number is no name.
  void check(int index, const std::string& name) const;
  const Classes& names() const { return names_; }

 private:
  std::string path_;
  Classes names_;
};

/// The classes of both, by their names where either has one.
Classes merged(Classes classes, const Classes& kept);

}  // namespace pliant
