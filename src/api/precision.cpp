#include "api/precision.h"

#include <algorithm>

#include "base/fail.h"
#include "base/letter_case.h"
#include "base/pattern.h"
#include "base/text.h"
#include "graph/model_data.h"
#include "graph/subgraphs.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// Keeping a Loop or an If means keeping the nodes inside it.
std::vector<std::string> with_kept_bodies(std::vector<std::string> patterns, const Graph& graph) {
  if (patterns.empty()) return patterns;
  for (const Graph* part : graphs_within(graph)) {
    for (const Node& node : part->nodes) {
      const auto names_it = [&](const std::string& pattern) { return matches_pattern(node.name, pattern); };
      for (const Graph* body : bodies_of(node)) {
        if (std::ranges::none_of(patterns, names_it)) break;
        for (const Node& inner : body->nodes) patterns.push_back(inner.name);
      }
    }
  }
  return patterns;
}

}  // namespace

std::string_view precision_name(Precision precision) {
  switch (precision) {
    case Precision::kFp32: return "fp32";
    case Precision::kFp16: return "fp16";
    case Precision::kBf16: return "bf16";
    case Precision::kAuto: break;
  }
  return "auto";
}

Precision parse_precision(std::string_view name, std::string_view option) {
  std::vector<std::string> names;
  for (const Precision precision : {Precision::kAuto, Precision::kFp32, Precision::kFp16, Precision::kBf16}) {
    if (lower_case(name) == precision_name(precision)) return precision;
    names.emplace_back(precision_name(precision));
  }
  fail("{} cannot be '{}'; the choices are {}", option, name, quoted_list(names));
}

PrecisionOptions precision_options(Precision precision, const EngineOptions& options, const Graph& graph) {
  PrecisionOptions result{.keep_fp32 = with_kept_bodies(options.keep_fp32, graph), .watch = !options.allow_non_finite};
  if (precision == Precision::kFp16) result.narrow = DType::kF16;
  if (precision == Precision::kBf16) result.narrow = DType::kBF16;
  return result;
}

void check_keep_fp32(const ModelData& model, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  std::vector<std::string> names;
  for (const Graph& graph : model.graphs) {
    for (const Graph* part : graphs_within(graph)) {
      for (const Node& node : part->nodes) names.push_back(node.name);
    }
  }
  const auto matches_any = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return matches_pattern(name, pattern); });
  };
  for (const std::string& pattern : patterns) {
    if (matches_any(pattern)) continue;
    const std::string loose = "*" + pattern + "*";
    fail("--keep-fp32 '{}' matches the name of no node{}", pattern,
         matches_any(loose) ? fmt::format("; a pattern must match a whole name, as '{}' does", loose)
                            : suggestion(pattern, names));
  }
}

}  // namespace pliant
