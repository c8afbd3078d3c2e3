#include "interop/profile/check_ranges.h"

#include <fnmatch.h>

#include <algorithm>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "contract/graph_contract.h"
#include "interop/fixed_axis.h"

namespace pliant::interop {
namespace {

/// These tools convert a PyTorch module, whose arguments need not have the names of the ONNX file's inputs.
bool goes_by_position(Syntax syntax) {
  return syntax == Syntax::kTorch2trt || syntax == Syntax::kMmdet2trt || syntax == Syntax::kMmdet2trtTriples ||
         syntax == Syntax::kMmdet2trtFlags;
}

bool defaults_to_one(Syntax syntax) {
  return syntax == Syntax::kTrtexec || syntax == Syntax::kPolygraphy || syntax == Syntax::kPolygraphyApi;
}

bool varies(const Signature& signature, size_t input) {
  return std::ranges::count(signature.symbols(), input, &Symbol::input) > 0;
}

constexpr std::array kCornersAndRun{kMin, kOpt, kMax, kRun};

/// Whether `part` states some corners, and only those that `range` leaves out.
bool completes(const InputRange& part, const InputRange& range) {
  return std::ranges::any_of(kCornersAndRun, [&](Corner corner) { return part.states(corner); }) &&
         std::ranges::none_of(kCornersAndRun,
                              [&](Corner corner) { return part.states(corner) && range.states(corner); });
}

/// Makes `range` what it would be had `part` been given under its name.
void merge(InputRange& range, const InputRange& part, Syntax syntax) {
  for (const Corner corner : kCornersAndRun) {
    if (part.states(corner)) {
      range.shapes[corner] = part.shapes[corner];
      range.is_default[corner] = false;
    } else if (range.is_default[corner] && syntax != Syntax::kPolygraphy) {
      range.shapes[corner].reset();
    } else if (range.is_default[corner] && corner != kMin && range.shapes[corner - 1]) {
      range.shapes[corner] = range.shapes[corner - 1];
    }
  }
  if (syntax == Syntax::kTrtexec) fill_corners(range);
}

// Checks one profile.
class ProfileCheck {
 public:
  ProfileCheck(const Contract& contract, const RangeFitter& fitter, Syntax syntax, const Profile& profile)
      : contract_(contract),
        fitter_(fitter),
        signature_(fitter.signature()),
        inputs_(signature_.graph().inputs),
        syntax_(syntax),
        profile_(profile),
        given_(inputs_.size()) {
    std::ranges::copy(fitter.usual_box(), points_.begin());
    points_[kRun] = points_[kOpt];
  }

  /// Returns the corrected profile.
  std::optional<Profile> run(Report& report, const std::string& prefix) {
    match_inputs();
    for (size_t input = 0; input < inputs_.size(); ++input) given_[input] ? read_range(input) : read_absent(input);
    check_order();
    const bool runs =
        std::ranges::any_of(profile_, [](const InputRange& range) { return range.shapes[kRun].has_value(); });
    for (const Corner corner : {kOpt, kMin, kMax}) check_corner(corner);
    if (runs) check_run();

    const std::optional<Box> box = fitter_.fit(Box{points_[kMin], points_[kOpt], points_[kMax]});
    if (box) std::ranges::copy(box_warnings(fitter_, *box), std::back_inserter(warnings_));
    for (Problem& problem : problems_) report.problems.emplace_back(problem).message.insert(0, prefix);
    for (const std::string& warning : warnings_) report.warnings.push_back(prefix + warning);
    if (!box) return std::nullopt;
    report.is_changed =
        report.is_changed || !problems_.empty() || !std::ranges::equal(*box, std::span(points_).first(3));
    return corrected(*box);
  }

 private:
  Problem& add(const std::string& input, std::string message) {
    return problems_.emplace_back(Problem{.input = input, .message = std::move(message)});
  }

  void match_inputs() {
    std::vector<const InputRange*> strangers;
    std::vector<std::string> names;
    for (const Port& input : inputs_) names.push_back(input.name);
    for (const InputRange& range : profile_) {
      bool is_known = false;
      for (size_t input = 0; input < inputs_.size(); ++input) {
        const bool is_wild = defaults_to_one(syntax_) && fnmatch(range.name.c_str(), names[input].c_str(), 0) == 0;
        if (range.name == names[input] || (is_wild && !given_[input])) given_[input] = range;
        is_known = is_known || is_wild || range.name == names[input];
      }
      if (!is_known) strangers.push_back(&range);
    }
    for (const InputRange* range : strangers) {
      // It stands for the input that was likely meant, so that its sizes are checked and kept.
      const size_t input = input_meant_by(*range);
      if (input < inputs_.size() && given_[input]) {
        merge(*given_[input], *range, syntax_);
      } else if (input < inputs_.size()) {
        given_[input] = *range;
      }
      if (!goes_by_position(syntax_)) {
        add(range->name, fmt::format("the model has no input '{}'; it takes {}{}", range->name,
                                     names.empty() ? "none" : quoted_list(names), suggestion(range->name, names)));
      } else if (input == inputs_.size() && range == strangers.back()) {
        add(range->name,
            fmt::format("the profile has ranges for {} inputs, and the model takes {}", profile_.size(), names.size()));
      }
    }
  }

  /// Of the inputs that lack its corners, one with a like name, else one that has the other corners, else the first.
  size_t input_meant_by(const InputRange& range) const {
    size_t best = inputs_.size();
    int best_score = -1;
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (goes_by_position(syntax_) && !given_[input]) return input;
      if (goes_by_position(syntax_) || !could_be(range, input)) continue;
      const int score = (suggestion(range.name, {inputs_[input].name}).empty() ? 0 : 2) + (given_[input] ? 1 : 0);
      if (score > best_score) std::tie(best, best_score) = std::pair(input, score);
    }
    return best;
  }

  bool could_be(const InputRange& range, size_t input) const {
    const auto has_rank = [&](const std::optional<Shape>& shape) { return shape && shape->size() == rank_of(input); };
    return varies(signature_, input) && std::ranges::any_of(range.shapes, has_rank) &&
           (!given_[input] || completes(range, *given_[input]));
  }

  size_t rank_of(size_t input) const { return fitter_.sizes_at(input, points_[kOpt]).size(); }

  void read_absent(size_t input) {
    if (!varies(signature_, input)) return;
    const Port& port = inputs_[input];
    const std::string what = fitter_.has_values(input) ? "its values, which set a shape," : "its free axes";
    if (defaults_to_one(syntax_)) {
      warnings_.push_back(fmt::format("'{}' has no range, so {} will fix {} at 1", port.name,
                                      syntax_ == Syntax::kTrtexec ? "trtexec" : "Polygraphy", what));
    } else {
      add(port.name, fmt::format("'{}' ({}) has no range, and {} need one", port.name, declared_text(port), what));
    }
    for (int id = 0; id < signature_.count(); ++id) {
      if (signature_.symbol(id).input != input) continue;
      if (!defaults_to_one(syntax_)) guessed_.push_back(id);
      for (Point& point : std::span(points_).first(defaults_to_one(syntax_) ? 4 : 0)) signature_.set_size(point, id, 1);
    }
  }

  void read_range(size_t input) {
    InputRange& range = *given_[input];
    const Port& port = inputs_[input];
    std::vector<std::string> missing;
    std::vector<std::string> misshapen;
    for (const Corner corner : kCornersAndRun) {
      std::optional<Shape>& shape = range.shapes[corner];
      if (!shape && corner != kRun) missing.emplace_back(kCornerNames[corner]);
      if (!shape || shape->size() == rank_of(input)) continue;
      misshapen.push_back(fmt::format("{} is {}", kCornerNames[corner], to_string(*shape)));
      // The batch axis is the one that people leave out.
      if (fitter_.has_values(input) || shape->size() + 1 != rank_of(input))
        shape = fitter_.sizes_at(input, points_[corner]);
      else
        shape->insert(shape->begin(), (*port.shape)[0].size.value_or(1));
    }
    if (!missing.empty())
      add(port.name, fmt::format("'{}' has no {} shape; it needs min, opt and max", port.name, listed(missing, "or")));
    if (!misshapen.empty() && fitter_.has_values(input)) {
      add(port.name, fmt::format("the values of '{}' set a shape, so its range needs {} of them, not its own shape: {}",
                                 port.name, rank_of(input), listed(misshapen)));
    } else if (!misshapen.empty()) {
      add(port.name, fmt::format("'{}' must have {} axes ({}), but {}", port.name, rank_of(input), declared_text(port),
                                 listed(misshapen)));
    }
    fill_corners(range);
    if (!fitter_.has_values(input)) {
      for (size_t axis = 0; axis < port.shape->size(); ++axis) check_axis(input, axis);
    }
    for (int id = 0; id < signature_.count(); ++id) {
      const Symbol& symbol = signature_.symbol(id);
      if (symbol.input != input) continue;
      if (!misshapen.empty()) guessed_.push_back(id);
      for (const Corner corner : kCornersAndRun) {
        const int64_t size = range.shapes[corner].value_or(*range.shapes[kOpt])[symbol.axis];
        const bool is_possible = symbol.is_value || (size >= 0 && size <= kLargestAxis);
        is_possible ? signature_.set_size(points_[corner], id, size) : guessed_.push_back(id);
      }
    }
  }

  void check_axis(size_t input, size_t axis) {
    const Port& port = inputs_[input];
    const std::optional<int64_t> fixed = (*port.shape)[axis].size;
    std::vector<std::string> wrong;
    std::optional<int64_t> got;
    for (const Corner corner : kCornersAndRun) {
      if (!given_[input]->shapes[corner]) continue;
      const int64_t size = (*given_[input]->shapes[corner])[axis];
      if (fixed ? size == *fixed : size >= 0 && size <= kLargestAxis) continue;
      wrong.push_back(fmt::format("{} is {}", kCornerNames[corner], size));
      if (!got || corner == kOpt) got = size;
    }
    if (!got) return;
    const std::string rule = fixed ? std::to_string(*fixed) : fmt::format("a size from 0 to {}", kLargestAxis);
    Problem& problem =
        add(port.name, fmt::format("axis {} of '{}' must be {}, but {}", axis, port.name, rule, listed(wrong)));
    problem.axis = axis;
    problem.got = got;
    if (!fixed) return;
    problem.nearest = {*fixed};
    const std::string weight = weight_that_fixes(signature_.graph(), input, axis);
    problem.message +=
        "\n  the model declares " + declared_text(port) + "\n  " +
        (weight.empty() ? "a profile cannot free an axis that the file fixes; export it as a dynamic axis"
                        : fmt::format("{} comes from {}", *fixed, weight));
  }

  void blame(Problem& problem, int id, Corner corner) const {
    if (signature_.symbol(id).is_value) return;
    problem.axis = signature_.symbol(id).axis;
    problem.got = points_[corner][id];
  }

  bool is_guessed(int id) const { return std::ranges::count(guessed_, id) > 0; }

  void report_disorder(int id, const std::array<int64_t, 3>& sizes) {
    const std::optional<InputRange>& range = given_[signature_.symbol(id).input];
    std::vector<Corner> corners(kCorners.begin(), kCorners.end());
    // A default is quoted only if it is to blame.
    std::erase_if(corners, [&](Corner corner) { return !range || !range->states(corner); });
    if (std::ranges::is_sorted(corners, {}, [&](Corner corner) { return sizes[corner]; })) corners = {kMin, kOpt, kMax};
    std::vector<std::string> names;
    std::vector<std::string> numbers;
    for (const Corner corner : corners) {
      names.emplace_back(kCornerNames[corner]);
      numbers.push_back(std::to_string(sizes[corner]));
    }
    const std::string& input = signature_.input_of(id).name;
    blame(add(input, fmt::format("{} of '{}' must have {}, but they are {}", signature_.local_name(id), input,
                                 join(names, " <= "), listed(numbers))),
          id, corners[1]);
  }

  void check_order() {
    for (int id = 0; id < signature_.count(); ++id) {
      std::array<int64_t, 3> sizes{};
      for (const Corner corner : kCorners) sizes[corner] = signature_.size_at(points_[corner], id);
      if (std::ranges::is_sorted(sizes)) continue;
      if (!is_guessed(id)) report_disorder(id, sizes);
      std::ranges::sort(sizes);
      for (const Corner corner : kCorners) signature_.set_size(points_[corner], id, sizes[corner]);
    }
    // An axis that pliant had to guess follows a namesake that was given.
    for (const int id : guessed_) {
      for (const int other : fitter_.tied_to(id)) {
        for (Point& point : std::span(points_).first(is_guessed(other) ? 0 : 4)) point[id] = point[other];
      }
    }
  }

  std::vector<Problem> faults_at(const Point& point) {
    std::vector<Problem> faults;
    for (const SymbolSet& axes : fitter_.ties()) {
      if (are_equal_at(axes, point)) continue;
      std::vector<std::string> sizes;
      for (const int id : axes) {
        sizes.push_back(
            fmt::format("{} on axis {} of '{}'", point[id], signature_.symbol(id).axis, signature_.input_of(id).name));
      }
      const Port& port = signature_.input_of(axes[0]);
      faults.push_back({.input = port.name,
                        .message = fmt::format("TensorRT needs the axes named '{}' to be equal, and they are {}",
                                               (*port.shape)[signature_.symbol(axes[0]).axis].name, listed(sizes))});
    }
    const Verdict verdict = contract_.check(signature_.shapes_at(point), signature_.values_at(point));
    for (const Problem& problem : verdict.problems) {
      const auto is_about = [&](int id) { return signature_.input_of(id).name == problem.input; };
      if (std::ranges::none_of(guessed_, is_about)) faults.push_back(problem);
    }
    for (const std::string& warning : verdict.warnings) {
      if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
    }
    return faults;
  }

  /// TensorRT builds for opt. Of a min or a max that the graph refuses it only warns.
  void check_corner(Corner corner) {
    for (Problem& fault : faults_at(points_[corner])) {
      const auto is_same = [&](const Problem& other) {
        return other.input == fault.input && other.axis == fault.axis && other.got == fault.got &&
               other.node == fault.node;
      };
      if (corner == kOpt) {
        problems_.emplace_back(fault).message.insert(0, "at opt, ");
      } else if (std::ranges::none_of(problems_, is_same)) {
        warnings_.push_back(fmt::format("at {}, {}", kCornerNames[corner], fault.message));
      }
    }
  }

  void check_run() {
    Point& run = points_[kRun];
    for (int id = 0; id < signature_.count(); ++id) {
      const auto at = [&](Corner corner) { return signature_.size_at(points_[corner], id); };
      if (is_guessed(id) || (at(kMin) <= at(kRun) && at(kRun) <= at(kMax))) continue;
      const std::string& input = signature_.input_of(id).name;
      blame(add(input, fmt::format("{} of '{}' is {} in the run, outside the profile's {} to {}",
                                   signature_.local_name(id), input, at(kRun), at(kMin), at(kMax))),
            id, kRun);
    }
    if (run != points_[kOpt]) {
      for (Problem& fault : faults_at(run)) problems_.emplace_back(fault).message.insert(0, "in the run, ");
    }
    run = fitter_.fit(run).value_or(run);
    for (int id = 0; id < signature_.count(); ++id) {
      if (signature_.size_at(run, id) < signature_.size_at(points_[kMin], id)) points_[kMin][id] = run[id];
      if (signature_.size_at(run, id) > signature_.size_at(points_[kMax], id)) points_[kMax][id] = run[id];
    }
  }

  Profile corrected(const Box& box) const {
    Point run = points_[kRun];
    for (int id = 0; id < signature_.count(); ++id) {
      const int64_t size = signature_.size_at(run, id);
      if (size < signature_.size_at(box[kMin], id) || size > signature_.size_at(box[kMax], id)) run = box[kOpt];
    }
    Profile profile = profile_of(fitter_, syntax_, box);
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (!given_[input]) continue;
      InputRange& range = range_named(profile, inputs_[input].name);
      for (const Corner corner : kCorners) range.shapes[corner] = fitter_.sizes_at(input, box[corner]);
      if (given_[input]->shapes[kRun]) range.shapes[kRun] = fitter_.sizes_at(input, run);
    }
    for (size_t input = 0; input < inputs_.size() && syntax_ == Syntax::kMmdet2trt; ++input) {
      if (given_[input]) profile[input].name = given_[input]->name;
    }
    return profile;
  }

  const Contract& contract_;
  const RangeFitter& fitter_;
  const Signature& signature_;
  const std::vector<Port>& inputs_;
  Syntax syntax_;
  const Profile& profile_;
  /// By input.
  std::vector<std::optional<InputRange>> given_;
  /// By corner.
  std::array<Point, 4> points_;
  /// The symbols for which the profile has no usable sizes. Faults in pliant's stand-ins are not the user's.
  std::vector<int> guessed_;
  std::vector<Problem> problems_;
  std::vector<std::string> warnings_;
};

}  // namespace

Profile profile_of(const RangeFitter& fitter, Syntax syntax, const Box& box) {
  const Signature& signature = fitter.signature();
  Profile profile;
  for (size_t input = 0; input < signature.graph().inputs.size(); ++input) {
    const bool is_needed = goes_by_position(syntax) || syntax == Syntax::kMmdeploy || signature.count() == 0;
    if (!is_needed && !varies(signature, input)) continue;
    InputRange& range = range_named(profile, signature.graph().inputs[input].name);
    for (const Corner corner : kCorners) range.shapes[corner] = fitter.sizes_at(input, box[corner]);
  }
  return profile;
}

Problem misnamed_problem(const RangeFitter& fitter) {
  const Signature& signature = fitter.signature();
  std::vector<std::string> names;
  for (const SymbolSet& axes : fitter.misnamed()) {
    names.push_back((*signature.input_of(axes[0]).shape)[signature.symbol(axes[0]).axis].name);
  }
  return {.input = signature.input_of(fitter.misnamed()[0].back()).name,
          .message = fmt::format("no profile can work: the file uses {} for axes whose sizes must differ, and TensorRT "
                                 "needs axes of one name to be equal\n  'pliant export' gives each a name of its own",
                                 quoted_list(names))};
}

Report check_profiles(const Contract& contract, const Profiles& profiles) {
  const RangeFitter fitter(contract.details().variants());
  if (fitter.signature().graph().inputs.empty()) fail("this model has no inputs, so it takes no profile");
  Report report;
  if (!fitter.misnamed().empty()) report.problems.push_back(misnamed_problem(fitter));
  Profiles corrected{.syntax = profiles.syntax};
  for (size_t number = 0; number < profiles.list.size(); ++number) {
    const std::string prefix = profiles.list.size() > 1 ? fmt::format("profile {}: ", number) : "";
    const auto profile = ProfileCheck(contract, fitter, profiles.syntax, profiles.list[number]).run(report, prefix);
    if (profile) corrected.list.push_back(*profile);
  }
  if (corrected.list.size() == profiles.list.size()) report.corrected = write_profiles(corrected);
  return report;
}

}  // namespace pliant::interop
