#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "base/letter_case.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/number_lists.h"
#include "cli/options.h"
#include "contract/graph_contract.h"
#include "interop/plain_text.h"
#include "interop/profile/check_ranges.h"
#include "interop/profile/triton_config.h"
#include "interop/profile/triton_writing.h"

namespace pliant::cli {
namespace {

using interop::Box;
using interop::Corner;
using interop::kCornerNames;
using interop::kCorners;
using interop::RangeFitter;
using interop::Syntax;

/// By symbol: the min, opt and max that were asked for.
using Wishes = std::vector<std::array<std::optional<int64_t>, 3>>;

/// Triton has a config and no profile.
std::optional<Syntax> syntax_of(std::string tool) {
  const std::pair<std::string, std::optional<Syntax>> tools[] = {
      {"trtexec", Syntax::kTrtexec},  {"polygraphy", Syntax::kPolygraphy}, {"onnxruntime", Syntax::kOnnxRuntime},
      {"triton", std::nullopt},       {"torch2trt", Syntax::kTorch2trt},   {"mmdet2trt", Syntax::kMmdet2trt},
      {"mmdeploy", Syntax::kMmdeploy}};
  tool = lower_case(tool);
  std::vector<std::string> names;
  for (const auto& [name, syntax] : tools) {
    if (name == tool) return syntax;
    names.push_back(name);
  }
  fail("--for cannot be '{}'; the choices are {}{}", tool, quoted_list(names), suggestion(tool, names));
}

void read_shapes(const CommandLine& line, const RangeFitter& fitter, Corner corner, Wishes& wishes) {
  const Signature& signature = fitter.signature();
  const std::string option = fmt::format("--{}", kCornerNames[corner]);
  const std::vector<std::string> names = input_names(signature.graph());
  for (const auto& [name, text] : by_input(line, option, names)) {
    const auto input = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
    const Shape shape = parse_shape(text);
    Shape fitting = fitter.sizes_at(input, signature.usual_point());
    for (int id = 0; id < signature.count() && shape.size() == fitting.size(); ++id) {
      const Symbol& symbol = signature.symbol(id);
      if (symbol.input == input)
        wishes[id][corner] = fitting[symbol.axis] = std::clamp<int64_t>(shape[symbol.axis], 0, kLargestAxis);
    }
    if (shape == fitting) continue;
    if (fitter.has_values(input))
      fail("{} {}: the values of '{}' set a shape, so give {} of them", option, text, name, fitting.size());
    fail("{} {}: '{}' is {}", option, text, name, declared_text(signature.graph().inputs[input]));
  }
}

void read_range(const std::string& word, const Signature& signature, Wishes& wishes) {
  const size_t mark = word.rfind('=');
  std::vector<int64_t> sizes;
  for (const std::string_view part : split(std::string_view(word).substr(mark + 1), ':')) {
    sizes.push_back(whole_number(part).value_or(-1));
  }
  if (mark == std::string::npos || sizes.size() > 3 || std::ranges::min(sizes) < 0 ||
      std::ranges::max(sizes) > kLargestAxis) {
    fail("--range {}: expected AXIS=MIN:MAX or AXIS=MIN:OPT:MAX, as in width=320:1280", word);
  }
  const std::string name(trimmed(std::string_view(word).substr(0, mark)));
  std::vector<std::string> names;
  bool is_known = false;
  for (int id = 0; id < signature.count(); ++id) {
    names.push_back(signature.name(id));
    if (name != signature.name(id) && name != signature.local_name(id)) continue;
    is_known = true;
    wishes[id] = {sizes.front(), sizes.size() == 3 ? std::optional(sizes[1]) : std::nullopt, sizes.back()};
  }
  if (!is_known)
    fail("--range {}: the model has no free axis '{}'; it has {}{}", word, name,
         names.empty() ? "none" : quoted_list(names), suggestion(name, names));
}

/// What was not asked for follows a namesake, or else the usual range as far as it lies inside what was.
Box wanted_box(const RangeFitter& fitter, const Wishes& wishes) {
  const Signature& signature = fitter.signature();
  Box box = fitter.usual_box();
  for (int id = 0; id < signature.count(); ++id) {
    auto wish = wishes[id];
    std::vector<int64_t> given;
    for (const Corner corner : kCorners) {
      for (const int other : fitter.tied_to(id)) wish[corner] = wish[corner] ? wish[corner] : wishes[other][corner];
      if (wish[corner]) given.push_back(*wish[corner]);
    }
    if (!std::ranges::is_sorted(given))
      fail("{} must have min <= opt <= max, but the sizes given are {}", signature.name(id),
           interop::bracketed(given, ", "));
    const auto usual = [&](Corner corner) { return signature.size_at(box[corner], id); };
    const auto& [min, opt, max] = wish;
    const int64_t middle = opt.value_or(std::clamp(usual(interop::kOpt), min.value_or(0), max.value_or(kLargestAxis)));
    signature.set_size(box[interop::kMin], id, min.value_or(std::min(usual(interop::kMin), middle)));
    signature.set_size(box[interop::kMax], id, max.value_or(std::max(usual(interop::kMax), middle)));
    signature.set_size(box[interop::kOpt], id, middle);
  }
  return box;
}

std::vector<std::string> notes_on(const RangeFitter& fitter, const Wishes& wishes, const Box& box, bool has_bounds) {
  const Signature& signature = fitter.signature();
  std::vector<std::string> notes;
  std::vector<std::string> chosen;
  for (int id = 0; id < signature.count(); ++id) {
    const auto at = [&](Corner corner) { return signature.size_at(box[corner], id); };
    for (const Corner corner : kCorners) {
      if (wishes[id][corner].value_or(at(corner)) == at(corner)) continue;
      notes.push_back(fmt::format("{} {} is {}, since the model refuses {}", kCornerNames[corner], signature.name(id),
                                  at(corner), *wishes[id][corner]));
    }
    const auto is_open = [&](int other) { return wishes[other] == Wishes::value_type{}; };
    const bool is_written = has_bounds || signature.symbol(id).axis == 0;
    if (is_written && at(interop::kMin) != at(interop::kMax) && std::ranges::all_of(fitter.tied_to(id), is_open))
      chosen.push_back(signature.name(id));
  }
  if (!chosen.empty())
    notes.push_back(
        fmt::format("pliant chose the range of {}; set yours with --range {}=MIN:MAX", listed(chosen), chosen.back()));
  return notes;
}

ExitStatus profile(const CommandLine& line) {
  const std::optional<Syntax> syntax = syntax_of(line.text("--for"));
  const Contract contract(Model::load(line.text("MODEL")), line.text("--graph"));
  const RangeFitter fitter(contract.details().variants());
  const Signature& signature = fitter.signature();
  if (signature.graph().inputs.empty()) fail("this model has no inputs, so it takes no profile");
  Wishes wishes(signature.symbols().size());
  for (const Corner corner : kCorners) read_shapes(line, fitter, corner, wishes);
  for (const std::string& word : line.all("--range")) read_range(word, signature, wishes);

  if (syntax && !fitter.misnamed().empty()) throw Error(ErrorKind::kRefused, interop::misnamed_problem(fitter).message);
  const Box wanted = wanted_box(fitter, wishes);
  const std::optional<Box> box = fitter.fit(wanted);
  if (!box) {
    const Point& opt = wanted[interop::kOpt];
    throw Error(ErrorKind::kRefused, "pliant found no shapes that work\n" +
                                         contract.check(signature.shapes_at(opt), signature.values_at(opt)).refusal);
  }
  interop::Report report;
  if (syntax) {
    report.corrected = interop::write_profiles({*syntax, {interop::profile_of(fitter, *syntax, *box)}});
    report.warnings = interop::box_warnings(fitter, *box);
  } else {
    // The check knows the outputs at the sizes that the config fixes, where even a rank may be another.
    report = interop::check_triton_config(contract, interop::write_triton_config(contract, fitter, *box));
  }
  const std::string& text = report.corrected;
  const std::vector<std::string>& warnings = report.warnings;
  const std::vector<std::string> notes = notes_on(fitter, wishes, *box, syntax.has_value());

  if (line.has("--output")) write_file(line.text("--output"), text + "\n");
  if (line.has("--json")) {
    Json json{{"profile", text}};
    for (const Corner corner : kCorners) json[kCornerNames[corner]] = signature.shapes_at((*box)[corner]);
    json.update({{"notes", notes}, {"warnings", warnings}});
    print_json(json);
    return kDone;
  }
  for (const std::string& note : notes) fmt::print(stderr, "note: {}\n", note);
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
  if (!line.has("--output")) fmt::print("{}\n", text);
  return kDone;
}

Command describe() {
  const auto shape = [](const std::string& name, const std::string& help) {
    return Option{.names = name, .value = "[NAME=]SHAPE", .help = help, .repeatable = true};
  };
  return {
      .name = "profile",
      .summary = "Write a valid TensorRT profile or Triton config for another tool",
      .options = {model_option(),
                  {"--for", "TOOL", "trtexec, polygraphy, onnxruntime, triton, torch2trt, mmdet2trt or mmdeploy", true},
                  {.names = "--range",
                   .value = "AXIS=MIN:[OPT:]MAX",
                   .help = "The sizes wanted on an axis, named as by 'pliant inspect'; repeatable",
                   .repeatable = true},
                  shape("--min", "An input's smallest shape; repeatable"),
                  shape("--opt", "Its usual shape"),
                  shape("--max", "Its largest shape"),
                  output_option("Write it to a file"),
                  graph_option(),
                  json_option()},
      .examples = {"pliant profile yolov3.onnx --for trtexec --range batch=1:8 --range width=320:1280",
                   "pliant profile yolov3.onnx --for triton --min 1x3x320x320 --max 8x3x1280x1280 -o config.pbtxt"},
      .run = profile};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
