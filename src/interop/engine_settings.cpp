#include "interop/engine_settings.h"

#include <algorithm>

#include "api/precision.h"
#include "base/fail.h"
#include "base/letter_case.h"
#include "base/pattern.h"
#include "base/text.h"
#include "graph/model_data.h"
#include "graph/subgraphs.h"
#include "interop/plain_text.h"

namespace pliant::interop {
namespace {

constexpr int64_t kMostThreads = 4096;

int thread_count(const std::string& value) {
  const std::optional<int64_t> count = whole_number(value);
  if (!count || *count < 0 || *count > kMostThreads)
    fail("threads must be a whole number from 0 to {}, not '{}'", kMostThreads, value);
  return static_cast<int>(*count);
}

bool truth_of(const std::string& key, const std::string& value) {
  const std::string word = lower_case(value);
  if (word == "1" || word == "true") return true;
  if (word == "0" || word == "false") return false;
  fail("{} must be true or false, not '{}'", key, value);
}

}  // namespace

const std::vector<std::string>& engine_setting_names() {
  static const std::vector<std::string> names{"device", "precision", "threads",
                                              "graph",  "keep_fp32", "allow_non_finite"};
  return names;
}

bool apply_setting(EngineOptions& options, const std::string& key, std::string_view value) {
  const std::string text(trimmed(plain_text(value)));
  if (key == "device") options.device = lower_case(text);
  if (key == "precision") options.precision = parse_precision(text, key);
  if (key == "threads") options.threads = thread_count(text);
  if (key == "graph") options.graph = text;
  if (key == "keep_fp32") options.keep_fp32 = comma_list(text);
  if (key == "allow_non_finite") options.allow_non_finite = truth_of(key, text);
  return std::ranges::count(engine_setting_names(), key) > 0;
}

std::vector<std::string> comma_list(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string_view part : split(text, ',')) {
    if (!trimmed(part).empty()) items.emplace_back(trimmed(part));
  }
  return items;
}

std::vector<std::string> patterns_that_match(const Model& model, std::vector<std::string> patterns) {
  std::erase_if(patterns, [&](const std::string& pattern) {
    const auto matches = [&](const Node& node) { return matches_pattern(node.name, pattern); };
    for (const Graph& graph : model.data()->graphs) {
      for (const Graph* part : graphs_within(graph)) {
        if (std::ranges::any_of(part->nodes, matches)) return false;
      }
    }
    return true;
  });
  return patterns;
}

}  // namespace pliant::interop
