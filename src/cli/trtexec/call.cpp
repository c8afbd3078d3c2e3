#include "cli/trtexec/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/pattern.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/trtexec/flags.h"
#include "cli/trtexec/log.h"
#include "contract/graph_contract.h"
#include "interop/profile/profile.h"

namespace pliant::cli::trtexec {
namespace {

/// By input. A name may hold wildcards, and an exact one counts first.
template <typename T>
std::map<std::string, T> by_matching_input(const std::vector<std::pair<std::string, T>>& entries, const Graph& graph) {
  const std::vector<std::string> inputs = input_names(graph);
  std::map<std::string, T> result;
  for (const auto& [name, value] : entries) {
    bool is_known = false;
    for (const std::string& input : inputs) {
      if (input != name && !matches_pattern(input, name)) continue;
      if (input == name || !result.contains(input)) result[input] = value;
      is_known = true;
    }
    if (!is_known) {
      fail("the model has no input '{}'; it takes {}{}", name, inputs.empty() ? "none" : quoted_list(inputs),
           suggestion(name, inputs));
    }
  }
  return result;
}

/// `chosen` is the profile's number. --shapes is kept in profile 0, whichever is used.
Shapes typed_shapes(const CommandLine& flags, int64_t chosen, const Graph& graph) {
  const std::vector<interop::Profile> profiles = interop::read_profile_flags(flags.all(kForeignWords)).list;
  if (profiles.empty()) return {};
  const auto corner_of = [&](const interop::Profile& profile, interop::Corner corner) {
    std::vector<std::pair<std::string, Shape>> entries;
    for (const interop::InputRange& range : profile) {
      if (range.shapes[corner]) entries.emplace_back(range.name, *range.shapes[corner]);
    }
    return by_matching_input(entries, graph);
  };
  Shapes shapes = corner_of(profiles[0], interop::kRun);
  if (chosen < std::ssize(profiles)) shapes.merge(corner_of(profiles[chosen], interop::kOpt));
  return shapes;
}

int64_t chosen_profile(const CommandLine& flags, const CommandLine& saved) {
  const auto count = [](const CommandLine& line) {
    return std::ssize(interop::read_profile_flags(line.all(kForeignWords)).list);
  };
  return flags.integer("--useProfile", 0, 0, std::max<int64_t>({count(flags), count(saved), 1}) - 1);
}

Shape smallest_shape(const Port& input) {
  Shape shape;
  for (const DeclaredAxis& axis : *input.shape) shape.push_back(axis.size.value_or(1));
  return shape;
}

Tensor read_raw(const Port& input, const Shape& shape, const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  const std::string_view bytes = file->bytes();
  const size_t width = size_of(input.type);
  if (bytes.size() % width != 0 || std::cmp_not_equal(bytes.size() / width, element_count(shape))) {
    fail("--loadInputs: {} has {} bytes, but '{}' is {} {}, which is {} elements of {} bytes with no header", path,
         bytes.size(), input.name, name_of(input.type), to_string(shape), element_count(shape), width);
  }
  Tensor tensor(input.type, shape);
  std::ranges::copy(bytes, static_cast<char*>(tensor.data()));
  return tensor;
}

std::string values_text(const std::vector<double>& values) { return fmt::format("{}", fmt::join(values, "x")); }

class CallChooser {
 public:
  CallChooser(const CommandLine& flags, const CommandLine& saved, const Contract& contract, const Graph& graph)
      : contract_(contract),
        graph_(graph),
        files_(by_matching_input(named_texts(flags, "--loadInputs"), graph)),
        typed_(typed_shapes(flags, chosen_profile(flags, saved), graph)) {
    typed_.merge(typed_shapes(saved, chosen_profile(flags, saved), graph));
  }

  JudgedCall run() && {
    for (const Port& input : graph_.inputs) sets_shape(input) ? choose_values(input) : choose_shape(input);
    judge();
    for (const Port& input : graph_.inputs) {
      const Shape& shape = call_.shapes.at(input.name);
      if (files_.contains(input.name) && !sets_shape(input))
        call_.given[input.name] = read_raw(input, shape, files_.at(input.name));
      if (!files_.contains(input.name) && sets_shape(input))
        call_.given[input.name] = Tensor::of(shape, call_.values.at(input.name)).converted(input.type);
    }
    return std::move(call_);
  }

 private:
  bool sets_shape(const Port& input) const {
    return std::ranges::count(contract_.details().value_inputs(), input.name) > 0;
  }
  bool is_guessed(const std::string& name) const { return std::ranges::count(guessed_, name) > 0; }

  void choose_shape(const Port& input) {
    const bool is_typed = typed_.contains(input.name);
    call_.shapes[input.name] = is_typed ? typed_.at(input.name) : smallest_shape(input);
    if (!is_typed && std::ranges::any_of(*input.shape, [](const DeclaredAxis& axis) { return !axis.size; }))
      guessed_.push_back(input.name);
  }

  /// For such an input, trtexec's "shape" is its values. People also give its true shape, which says nothing.
  void choose_values(const Port& input) {
    const Shape& shape = call_.shapes[input.name] = smallest_shape(input);
    std::vector<double>& values = call_.values[input.name];
    const Shape typed = typed_.contains(input.name) ? typed_.at(input.name) : shape;
    if (files_.contains(input.name)) {
      const Tensor& tensor = call_.given[input.name] = read_raw(input, shape, files_.at(input.name));
      const Tensor reals = tensor.converted(DType::kF64);
      values.assign(reals.values<double>().begin(), reals.values<double>().end());
    } else if (typed_.contains(input.name) && std::ssize(typed) == element_count(shape)) {
      values.assign(typed.begin(), typed.end());
    } else if (typed == shape) {
      values.assign(element_count(shape), 1);
      guessed_.push_back(input.name);
    } else {
      fail("the values of '{}' set a shape, so it needs {} of them in place of its own shape, not {}", input.name,
           element_count(shape), to_string(typed));
    }
  }

  /// A free axis that nobody gave starts at 1, as in trtexec. Where the model refuses that, it grows.
  void judge() {
    Verdict verdict = contract_.check(call_.shapes, call_.values);
    if (!verdict.ok()) {
      const auto keeps_typed = [&](const auto& chosen, const auto& nearest) {
        return std::ranges::all_of(chosen, [&](const auto& entry) {
          return nearest.contains(entry.first) && (is_guessed(entry.first) || nearest.at(entry.first) == entry.second);
        });
      };
      if (!keeps_typed(call_.shapes, verdict.nearest) || !keeps_typed(call_.values, verdict.nearest_values))
        throw ShapeError(std::move(verdict));
      call_.shapes = verdict.nearest;
      call_.values = verdict.nearest_values;
    }
    for (const std::string& name : guessed_) {
      const bool has_values = call_.values.contains(name);
      warn(fmt::format("No {} given for '{}', so it is {}; choose with --shapes={}:...",
                       has_values ? "values were" : "shape was", name,
                       has_values ? values_text(call_.values.at(name)) : to_string(call_.shapes.at(name)), name));
    }
  }

  const Contract& contract_;
  const Graph& graph_;
  std::map<std::string, std::string> files_;
  Shapes typed_;
  std::vector<std::string> guessed_;
  JudgedCall call_;
};

}  // namespace

JudgedCall choose_call(const CommandLine& flags, const CommandLine& saved, const Contract& contract,
                       const Graph& graph) {
  return CallChooser(flags, saved, contract, graph).run();
}

}  // namespace pliant::cli::trtexec
