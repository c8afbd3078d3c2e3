#include "interop/log/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "interop/plain_text.h"

namespace pliant::interop {
namespace {

constexpr size_t kMostFindings = 12;
/// How far after "kOPT values violate shape constraints" its detail may begin.
constexpr size_t kLongestLeadIn = 120;

struct Hit {
  const KnownMessage* message = nullptr;
  LogText::Match match;
};

/// By where they begin. No two overlap.
using Hits = std::map<size_t, Hit>;

bool overlaps(const Hits& hits, size_t begin, size_t end) {
  const auto after = hits.lower_bound(end);
  return after != hits.begin() && std::prev(after)->second.match.end > begin;
}

Hits find_all(const LogText& log) {
  Hits hits;
  for (const KnownMessage& message : known_messages()) {
    for (LogText::Match& match : log.find(message.pattern)) {
      const size_t begin = match.begin;
      if (!overlaps(hits, begin, match.end)) hits.emplace(begin, Hit{&message, std::move(match)});
    }
  }
  return hits;
}

std::string filled(std::string_view text, const Fields& fields) {
  std::string result;
  for (size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    const size_t close = text.find('}', open);
    const std::string& value = fields.find(text.substr(open + 1, close - open - 1))->second;
    result.append(text.substr(0, open)).append(value.empty() ? "(unnamed)" : value);
    text.remove_prefix(close + 1);
  }
  return result.append(text);
}

/// One row that holds a whole multiple of what the profile allows may be several objects, put on the wrong axis.
void suspect_wrong_axis(Finding& finding) {
  const Fields& fields = finding.fields;
  if (!fields.contains("shape")) return;
  Shape shape = numbers_in(fields.at("shape"));
  const Shape high = fields.contains("high") ? numbers_in(fields.at("high")) : Shape{};
  const bool is_on_axis_1 = fields.contains("axis") && fields.at("axis") == "1";
  const int64_t most = is_on_axis_1 ? whole_number(fields.at("max")).value_or(0) : high.size() > 1 ? high[1] : 0;
  const bool holds_points = shape.size() == 3 && shape[2] == 2;
  if (!holds_points || most != 2 || shape[0] != 1 || shape[1] <= most || shape[1] % most != 0) return;
  const int64_t boxes = shape[1] / most;
  finding.cause += fmt::format(
      " If these are the corners of {} boxes for SAM, they are on the points axis, and the decoder wants a row for "
      "each box.",
      boxes);
  finding.fix = fmt::format(
      "Send the boxes as [{0},2,2], with labels [{0},2], and let the profile reach {0} on axis 0. A wider profile on "
      "axis 1 "
      "would hide the error and give one mask for all the boxes; widen it only for {1} points on one object.",
      boxes, shape[1]);
}

/// What a template cannot say, since it depends on the fields' values or on the rest of the log.
void refine(Finding& finding, const LogText& log) {
  const auto field = [&](std::string_view name) {
    return finding.fields.contains(name) ? finding.fields.find(name)->second : "";
  };
  const Topic topic = finding.message->topic;
  if (topic == Topic::kOutsideProfile) suspect_wrong_axis(finding);
  if (finding.message->pattern.starts_with("profileMinDims") && !log.find("mmdet2trt").empty()) {
    finding.cause += " mmdet2trt's default minimum is the test scale's short side, on both axes.";
  }
  if (topic == Topic::kParserLimit && field("to") == "[-1,2]")
    finding.cause += " PyTorch exports the pads of F.pad so.";
  if (finding.message->operators == " Reshape ") {
    const int64_t have = whole_number(field("a")).value_or(0);
    const int64_t wanted = whole_number(field("b")).value_or(0);
    if (wanted > 0 && have > wanted && have % wanted == 0) {
      finding.cause += fmt::format(" The ratio is {}, as for a batch of {} in a model that was traced with 1.",
                                   have / wanted, have / wanted);
    }
  }
  if (topic == Topic::kNoKernel) {
    const std::vector<LogText::Match> skips = log.find("Skipping tactic...memory");
    if (skips.empty() || skips[0].begin > finding.place) return;
    finding.cause =
        fmt::format("TensorRT found no kernel for {}, after it had skipped some for lack of memory.", field("part"));
    finding.fix =
        "Raise the workspace (--memPoolSize=workspace:MiB in trtexec), lower the profile's max, or free the GPU's "
        "memory.";
  }
}

Finding finding_of(const Hit& hit, const LogText& log) {
  Finding finding{.message = hit.message,
                  .fields = hit.match.fields,
                  .severity = hit.message->severity,
                  .line = log.line_number(hit.match.begin),
                  .place = hit.match.begin};
  for (const char* name : {"shape", "from", "to", "low", "high", "first", "second"}) {
    if (finding.fields.contains(name)) finding.fields[name] = bracketed(numbers_in(finding.fields[name]));
  }
  finding.cause = filled(hit.message->cause, finding.fields);
  finding.fix = filled(hit.message->fix, finding.fields);
  refine(finding, log);
  return finding;
}

/// From 8.0 on, the message without numbers is followed at once by the one with them.
bool only_heads(const Hit& hit, const Hit& next) {
  return hit.match.fields.empty() && hit.message->topic == Topic::kOutsideProfile && !next.match.fields.empty() &&
         next.message->topic == Topic::kOutsideProfile && next.match.begin - hit.match.end <= kLongestLeadIn;
}

/// A message that names a profile's corner joins the one that says what is wrong there.
std::vector<Finding> findings_of(const Hits& hits, const LogText& log) {
  std::vector<Finding> findings;
  std::set<std::pair<const KnownMessage*, Fields>> seen;
  for (auto hit = hits.begin(); hit != hits.end(); ++hit) {
    const auto next = std::next(hit);
    const bool has_detail = hit->second.message->topic == Topic::kCorner && next != hits.end() &&
                            next->second.message->topic != Topic::kCorner &&
                            next->second.message->severity == Severity::kError &&
                            next->first - hit->second.match.end <= kLongestLeadIn &&
                            std::ranges::none_of(log.error_lines(), [&](const LogText::Line& line) {
                              return hit->first < line.begin && line.begin <= next->first;
                            });
    if (next != hits.end() && only_heads(hit->second, next->second)) continue;
    const Hit& corner = hit->second;
    if (has_detail) ++hit;
    Fields key = hit->second.match.fields;
    key["corner"] = has_detail ? corner.message->pattern : "";
    if (seen.size() > 100 * kMostFindings || !seen.emplace(hit->second.message, std::move(key)).second) continue;
    Finding finding = finding_of(hit->second, log);
    if (has_detail) {
      const Finding lead = finding_of(corner, log);
      finding.cause = lead.cause + " " + finding.cause;
      finding.severity = lead.severity;
      finding.line = lead.line;
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

/// One fault is often logged again, with fewer details or for each node that has it.
bool repeats(const Finding& later, const Finding& earlier) {
  if (later.severity != earlier.severity) return false;
  const Topic topic = later.message->topic;
  if (later.message == earlier.message && (topic == Topic::kParserLimit || topic == Topic::kOpenEdge)) return true;
  const bool is_shorter = topic != Topic::kNone && topic == earlier.message->topic && !earlier.fields.empty() &&
                          (topic != Topic::kOutsideProfile || later.line == earlier.line) &&
                          std::ranges::includes(earlier.fields, later.fields);
  return is_shorter || later.cause == earlier.cause;
}

std::optional<LogText::Line> unknown_error(const LogText& log, const Hits& hits, size_t before_line) {
  for (const LogText::Line& line : log.error_lines()) {
    const auto is_in = [&](std::string_view words) { return line.text.find(words) != std::string::npos; };
    // A wrapped message may have its mark on one line and its words on the next.
    const auto next = hits.lower_bound(line.end);
    const bool leads_in = next != hits.end() && log.line_number(next->first) <= line.number + 3 &&
                          std::ranges::none_of(log.error_lines(), [&](const LogText::Line& other) {
                            return other.number > line.number && other.begin <= next->first;
                          });
    if (line.number >= before_line) break;
    if (!overlaps(hits, line.begin, line.end) && std::ranges::none_of(empty_errors(), is_in) &&
        !(leads_in && next->second.message->severity != Severity::kWarning)) {
      return line;
    }
  }
  return std::nullopt;
}

}  // namespace

Explanation explain(const LogText& log) {
  const Hits hits = find_all(log);
  Explanation explanation;
  std::vector<Finding>& findings = explanation.findings;
  const auto is_error = [](const Finding& finding) { return finding.severity == Severity::kError; };
  for (Finding& finding : findings_of(hits, log)) {
    if (finding.message->topic == Topic::kOpenEdge && std::ranges::any_of(findings, is_error))
      finding.severity = Severity::kAfterEffect;
    if (std::ranges::none_of(findings, [&](const Finding& earlier) { return repeats(finding, earlier); }))
      findings.push_back(std::move(finding));
  }
  std::ranges::sort(findings, {}, [](const Finding& finding) { return std::pair(finding.severity, finding.place); });
  if (findings.size() > kMostFindings) findings.resize(kMostFindings);

  const bool only_warns = findings.empty() || findings[0].severity == Severity::kWarning;
  explanation.unknown_error =
      unknown_error(log, hits, only_warns ? std::numeric_limits<size_t>::max() : findings[0].line);
  // A warning or an after-effect must not pass for the cause of an error that pliant does not know.
  if (explanation.unknown_error && std::ranges::none_of(findings, is_error)) findings.clear();
  return explanation;
}

}  // namespace pliant::interop
