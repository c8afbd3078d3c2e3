#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tasks/label/folder.h"

namespace pliant {

/// What a picture's label file holds, in short.
struct LabelSummary {
  std::string picture;
  bool has_file = false;
  bool is_readable = true;
  /// One for each object, however many parts it has.
  std::vector<std::string> labels;
};

/// Sums up a folder's label files, reading only those that have changed since the last time.
class LabelSurvey {
 public:
  explicit LabelSurvey(const LabelFolder& folder) : folder_(folder) {}

  /// In the folder's order. Callers take turns.
  std::vector<LabelSummary> take();
  /// The pictures that have a label file. It reads none of them, so it is quick.
  std::vector<std::string> glance() const;

 private:
  LabelSummary summary_of(const std::string& picture);

  const LabelFolder& folder_;
  std::mutex mutex_;
  /// By picture, with the file's stamp.
  std::map<std::string, std::pair<std::string, LabelSummary>> known_;
};

}  // namespace pliant
