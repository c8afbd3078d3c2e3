#include "tasks/label/survey.h"

#include <set>

#include "pliant/error.h"

namespace pliant {

LabelSummary LabelSurvey::summary_of(const std::string& picture) {
  const std::string stamp = folder_.label_stamp(picture);
  if (stamp.empty()) return {.picture = picture};
  auto& [known_stamp, summary] = known_[picture];
  if (known_stamp == stamp) return summary;
  const StoredLabels stored = folder_.read(picture);
  summary = {.picture = picture, .has_file = true, .is_readable = stored.problem.empty()};
  std::set<std::pair<int64_t, std::string>> groups;
  for (const LabelShape& shape : stored.labels.shapes) {
    if (!shape.group || groups.emplace(*shape.group, shape.label).second) summary.labels.push_back(shape.label);
  }
  known_stamp = stamp;
  return summary;
}

std::vector<std::string> LabelSurvey::glance() const {
  std::vector<std::string> pictures = folder_.pictures();
  std::erase_if(pictures, [&](const std::string& picture) {
    try {
      return folder_.label_stamp(picture).empty();
    } catch (const Error&) {
      return true;
    }
  });
  return pictures;
}

std::vector<LabelSummary> LabelSurvey::take() {
  const std::lock_guard lock(mutex_);
  std::vector<LabelSummary> summaries;
  for (const std::string& picture : folder_.pictures()) {
    try {
      summaries.push_back(summary_of(picture));
    } catch (const Error&) {
      summaries.push_back({.picture = picture, .is_readable = false});
    }
  }
  return summaries;
}

}  // namespace pliant
