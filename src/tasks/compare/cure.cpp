#include "tasks/compare/cure.h"

#include <algorithm>

#include "api/precision.h"
#include "base/half.h"
#include "base/log.h"
#include "base/text.h"

namespace pliant {
namespace {

/// Each costs a bisection.
constexpr int kMostNodes = 6;
constexpr size_t kMostScopes = 2;

/// "/encoder/block3/mlp/MatMul", "/encoder/block3/mlp/*", "/encoder/block3/*".
std::vector<std::string> widening_patterns(const std::string& name) {
  std::vector<std::string> patterns{name};
  for (size_t end = name.rfind('/'); end != std::string::npos && end > 0 && patterns.size() <= kMostScopes;
       end = name.rfind('/', end - 1)) {
    patterns.push_back(name.substr(0, end + 1) + "*");
  }
  return patterns;
}

std::optional<Cure> attempt(Comparison& comparison, const EngineOptions& options) {
  log(LogLevel::kInfo, "trying {}{}", precision_name(options.precision),
      options.keep_fp32.empty() ? "" : ", with fp32 for " + quoted_list(options.keep_fp32));
  const Agreement agreement = comparison.judge(options);
  if (agreement.first_failure() != nullptr) return std::nullopt;
  Cure cure{options.precision, options.keep_fp32};
  for (const OutputDifference& output : agreement.outputs) cure.error = std::max(cure.error, output.difference.error);
  return cure;
}

/// A huge tensor often passes through several nodes, and each is found once the one before it is mended.
std::optional<Cure> keep_nodes_in_fp32(Comparison& comparison, const Node* node) {
  EngineOptions options = comparison.subject();
  for (int round = 1;; ++round) {
    options.keep_fp32.emplace_back();
    for (const std::string& pattern : widening_patterns(node->name)) {
      options.keep_fp32.back() = pattern;
      if (std::optional<Cure> cure = attempt(comparison, options)) return cure;
    }
    options.keep_fp32.back() = node->name;
    if (round == kMostNodes) return std::nullopt;
    const Agreement agreement = comparison.judge(options);
    const OutputDifference* failure = agreement.first_failure();
    node = failure != nullptr ? comparison.first_parting(options, *failure).node : nullptr;
    if (node == nullptr || std::ranges::count(options.keep_fp32, node->name) > 0) return std::nullopt;
  }
}

}  // namespace

std::vector<Cure> find_cures(Comparison& comparison, const Parting& first) {
  const EngineOptions& subject = comparison.subject();
  std::vector<Cure> cures;
  if (subject.precision == Precision::kFp32 || first.difference.baseline_has_nan) return cures;
  const auto add = [&](std::optional<Cure> cure) {
    if (cure) cures.push_back(std::move(*cure));
  };
  if (first.node != nullptr) add(keep_nodes_in_fp32(comparison, first.node));

  EngineOptions options = subject;
  const bool overflows = !first.difference.fault.empty() || first.difference.largest > kLargestHalf;
  if (subject.precision == Precision::kFp16 && overflows) {
    options.precision = Precision::kBf16;
    add(attempt(comparison, options));
  }
  if (cures.empty()) {
    options.precision = Precision::kFp32;
    options.keep_fp32.clear();
    add(attempt(comparison, options));
  }
  return cures;
}

}  // namespace pliant
