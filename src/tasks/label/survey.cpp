#include "tasks/label/survey.h"

#include "pliant/error.h"

namespace pliant {

LabelSummary LabelSurvey::summary_of(const std::string& picture) {
  const std::string stamp = folder_.label_stamp(picture);
  if (stamp.empty()) return {.picture = picture};
  auto& [known_stamp, summary] = known_[picture];
  if (known_stamp == stamp) return summary;
  StoredLabels stored = folder_.read(picture);
  summary = {.picture = picture, .has_file = true, .is_readable = stored.problem.empty()};
  for (LabelShape& shape : stored.labels.shapes) summary.labels.push_back(std::move(shape.label));
  known_stamp = stamp;
  return summary;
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
