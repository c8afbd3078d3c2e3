#include "cli/check_profile.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/file.h"
#include "cli/json.h"
#include "cli/options.h"
#include "formats/identify.h"
#include "graph/model_data.h"
#include "interop/profile/check_ranges.h"
#include "interop/profile/triton_config.h"
#include "interop/tensorrt_target.h"
#include "interop/trtexec_flags.h"

namespace pliant::cli {
namespace {

using interop::Report;

Report check_file(const Contract& contract, const std::string& path) {
  const std::string text = read_text(path == "-" ? "/dev/stdin" : path);
  const std::string name = path == "-" ? "standard input" : path;
  refuse_stand_in(name, text, "a profile");
  if (text.find('\0') != std::string::npos) fail("--profile takes a text file, and {} is not one", name);
  try {
    if (interop::is_triton_config(text)) return interop::check_triton_config(contract, text);
    return interop::check_profiles(contract, interop::read_profile_text(text));
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", name, error.what()));
  }
}

/// A whole line of trtexec's may be pasted. Its --profile takes a number, and ours a file.
size_t pasted_flag_length(std::span<const std::string> words) {
  if (const size_t length = interop::profile_flag_length(words); length > 0) return length;
  return words[0] == "--profile" || words[0].starts_with("--profile=") ? 0 : interop::trtexec_flag_length(words);
}

/// The value of a pasted flag of trtexec's, or nothing.
std::string pasted_value(const CommandLine& line, const std::string& flag) {
  const std::vector<std::string>& words = line.all(kForeignWords);
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with(flag + "=")) return words[i].substr(flag.size() + 1);
    if (words[i] == flag && i + 1 < words.size()) return words[i + 1];
  }
  return "";
}

bool has_shape_flags(const CommandLine& line) {
  return std::ranges::any_of(line.all(kForeignWords), [](const std::string& word) {
    return interop::profile_flag_length({&word, 1}) > 0;
  });
}

/// Even with no shapes, trtexec's flags stand for a profile: the one that it makes up.
bool has_ranges(const CommandLine& line) {
  return line.has("--profile") || has_shape_flags(line) ||
         (line.has(kForeignWords) && !line.has("--shape") && !line.has("--value"));
}

Report check_ranges(const CommandLine& line, const Model& model) {
  interop::Profiles flags = interop::read_profile_flags(line.all(kForeignWords));
  if (line.has("--profile") && !flags.list.empty()) fail("give the profile as flags or with --profile FILE, not both");
  if (!line.has("--profile") && flags.list.empty()) {
    if (has_shape_flags(line))
      fail("--profile={} opens a profile, but no shapes follow", pasted_value(line, "--profile"));
    flags.list.emplace_back();
  }
  const Contract contract(model, line.text("--graph"));
  return flags.list.empty() ? check_file(contract, line.text("--profile")) : interop::check_profiles(contract, flags);
}

Json report_json(const Report& report) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json{{"ok", report.ok()}, {"problems", Json::array()}};
  for (const Problem& problem : report.problems) {
    Json& entry = json["problems"].emplace_back(Json{{"input", problem.input}});
    if (problem.axis) entry.update({{"axis", *problem.axis}, {"got", *problem.got}, {"nearest", problem.nearest}});
    entry.update({{"node", or_null(problem.node)}, {"message", problem.message}});
  }
  json["corrected"] = or_null(report.corrected);
  json["warnings"] = report.warnings;
  return json;
}

void print_report(const Report& report) {
  if (report.ok()) fmt::print("ok\n");
  for (const Problem& problem : report.problems) fmt::print("error: {}\n", problem.message);
  for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);
  if (report.is_changed && !report.corrected.empty()) fmt::print("corrected:\n{}\n", report.corrected);
}

}  // namespace

Command with_profile_options(Command check) {
  const std::vector<Option> options{
      {"--minShapes", "a:1x3x32x32,...",
       "A profile for trtexec: its least shapes. A whole line of trtexec's works too"},
      {"--optShapes", "SHAPES", "Its usual shapes"},
      {"--maxShapes", "SHAPES", "Its greatest shapes"},
      {"--shapes", "SHAPES", "The shapes that trtexec runs"},
      {"--onnx", "FILE", "MODEL, as trtexec names it"},
      {"--trt-min-shapes", "a:[1,3,32,32] ...", "A profile for Polygraphy: its least shapes"},
      {"--trt-opt-shapes", "SHAPES", "Its usual shapes"},
      {"--trt-max-shapes", "SHAPES", "Its greatest shapes"},
      {"--input-shapes", "SHAPES", "The shapes that Polygraphy runs"},
      {"--min-scale", "1 3 320 320", "A profile for mmdet2trt: its least shape"},
      {"--opt-scale", "SHAPE", "Its usual shape"},
      {"--max-scale", "SHAPE", "Its greatest shape"},
      {"--profile", "FILE", "A profile or config of Triton, ONNX Runtime, torch2trt, mmdet2trt or mmdeploy"},
      {"--target", "RELEASE", "List what tensorrt-8.4, tensorrt-8.6 or tensorrt-10 would refuse in the model"}};
  check.options.insert(check.options.end(), options.begin(), options.end());
  check.foreign_length = pasted_flag_length;
  std::ranges::find(check.options, "MODEL", &Option::names)->required = false;
  check.examples.insert(
      check.examples.end(),
      {"pliant check yolov3.onnx --minShapes=input:1x3x320x320 --maxShapes=input:8x3x608x608",
       "pliant check yolov3.onnx --profile config.pbtxt", "pliant check sam.onnx --target tensorrt-8.4"});
  return check;
}

std::string model_to_check(const CommandLine& line) {
  std::string given = line.text("MODEL");
  std::string pasted = pasted_value(line, "--onnx");
  if (pasted.empty()) pasted = pasted_value(line, "--loadEngine");
  const bool is_trtexec = !pasted.empty() && std::filesystem::path(given).stem() == "trtexec";
  if (line.has("MODEL") && !is_trtexec) return given;
  if (pasted.empty()) fail("MODEL is required; see 'pliant check --help'");
  return pasted;
}

bool has_profile_options(const CommandLine& line) { return has_ranges(line) || line.has("--target"); }

ExitStatus check_profile(const CommandLine& line) {
  if (line.has("--shape") || line.has("--value"))
    fail("check --shape and --value by themselves, without a profile or --target");
  const auto release =
      line.has("--target") ? std::optional(interop::release_named(line.text("--target"))) : std::nullopt;
  const Model model = Model::load(model_to_check(line));
  Report report = has_ranges(line) ? check_ranges(line, model) : Report{};
  if (release) interop::check_target(model.data()->graph(line.text("--graph")), *release, report);
  if (line.has("--json")) {
    Json json = report_json(report);
    if (release) json["source"] = interop::source_of(*release);
    print_json(json);
  } else {
    print_report(report);
    if (release) fmt::print("note: {}\n", interop::source_of(*release));
  }
  return report.ok() ? kDone : kNo;
}

}  // namespace pliant::cli
