#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "contract/graph_contract.h"
#include "graph/subgraphs.h"
#include "interop/fixed_axis.h"
#include "interop/log/explain.h"
#include "interop/profile/check_ranges.h"
#include "interop/tensorrt_target.h"

namespace pliant::interop {
namespace {

constexpr int64_t kSizesTried = 8192;
constexpr size_t kMostNamed = 8;

std::string field(const Finding& finding, std::string_view name) {
  const auto found = finding.fields.find(name);
  return found != finding.fields.end() ? found->second : "";
}

std::string some_of(std::vector<std::string> names) {
  if (names.size() > kMostNamed) {
    const size_t more = names.size() - kMostNamed;
    names.resize(kMostNamed);
    names.push_back(fmt::format("and {} more", more));
  }
  return "\n  " + join(names, "\n  ");
}

std::vector<const Node*> nodes_within(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Graph* each : graphs_within(graph)) {
    for (const Node& node : each->nodes) nodes.push_back(&node);
  }
  return nodes;
}

void find_parser_limit(Finding& finding, const Graph& graph) {
  const auto alike = [&](std::string_view word) {
    return finding.message->pattern.find(word) != std::string_view::npos;
  };
  const std::string op = alike("IShuffle") ? "Reshape" : alike("OneHot") ? "OneHot" : alike("IIfCond") ? "If" : "TopK";
  Report report;
  check_target(graph, op == "Reshape" ? Release::kV84 : Release::kV86, report);
  std::vector<std::string> names;
  for (const Node* node : nodes_within(graph)) {
    if (node->op == op && std::ranges::count(report.problems, node->name, &Problem::node) > 0)
      names.push_back(node->name);
  }
  if (names.empty()) {
    finding.evidence = fmt::format("This model has no such {}. Is it the file that gave the log?", op);
    return;
  }
  finding.node = std::ranges::count(names, field(finding, "node")) > 0 ? field(finding, "node") : names[0];
  finding.evidence =
      fmt::format("It has {} such {} node{}:{}", names.size(), op, names.size() == 1 ? "" : "s", some_of(names));
}

void find_operator_uses(Finding& finding, const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* node : nodes_within(graph)) {
    if (node->op == field(finding, "op")) names.push_back(node->name);
  }
  if (names.empty()) return;
  finding.node = names[0];
  finding.evidence = fmt::format("{} is the operator of:{}", field(finding, "op"), some_of(names));
}

// Looks among a graph's conditions for the one that a log speaks of.
class ShapeSearch {
 public:
  ShapeSearch(const Model& model, const std::string& graph, const LogText& log)
      : contract_(model, graph),
        variants_(contract_.details().variants()),
        fitter_(variants_),
        signature_(fitter_.signature()),
        inputs_(signature_.graph().inputs),
        log_(log),
        usual_(fitter_.fit(fitter_.usual_box()).value_or(fitter_.usual_box())) {}

  void set_call(Shapes shapes, Values values) {
    shapes.merge(signature_.shapes_at(usual_[kOpt]));
    values.merge(signature_.values_at(usual_[kOpt]));
    call_ = contract_.check(shapes, values);
  }

  void find(Finding& finding) const {
    switch (finding.message->topic) {
      case Topic::kFailedNode: return find_failed_node(finding);
      case Topic::kFixedAxis: return find_fixed_axis(finding);
      case Topic::kOutsideProfile: return find_room(finding);
      default: break;
    }
    finding.evidence = !fitter_.misnamed().empty()
                           ? misnamed_problem(fitter_).message
                           : "A profile that works:\n" +
                                 write_profiles({Syntax::kTrtexec, {profile_of(fitter_, Syntax::kTrtexec, usual_)}});
  }

 private:
  Verdict check(const Point& point) const {
    return contract_.check(signature_.shapes_at(point), signature_.values_at(point));
  }

  static void show(Finding& finding, const std::string& lead, const Verdict& verdict) {
    finding.evidence = lead + verdict.refusal;
    finding.node = verdict.problems[0].node;
  }

  /// The input that a message names or numbers.
  std::optional<size_t> input_of(const Finding& finding) const {
    const std::string name = field(finding, "input");
    const auto named = name.empty() ? whole_number(field(finding, "binding")).value_or(inputs_.size() == 1 ? 0 : -1)
                                    : std::ranges::find(inputs_, name, &Port::name) - inputs_.begin();
    return named >= 0 && named < std::ssize(inputs_) ? std::optional(static_cast<size_t>(named)) : std::nullopt;
  }

  /// The usual shapes, with `shape` for one input and for the axes named like its own.
  Verdict check_with(size_t input, const Shape& shape) const {
    Point point = usual_[kOpt];
    for (size_t axis = 0; axis < std::min(shape.size(), inputs_[input].shape->size()); ++axis) {
      const std::optional<int> id = signature_.symbol_at(input, axis);
      for (const int other : id ? fitter_.tied_to(*id) : SymbolSet{}) point[other] = shape[axis];
    }
    Shapes shapes = signature_.shapes_at(point);
    shapes[inputs_[input].name] = shape;
    return contract_.check(shapes, signature_.values_at(point));
  }

  std::string inputs_text() const {
    std::vector<std::string> lines;
    for (const Port& input : inputs_) lines.push_back(fmt::format("'{}' is {}", input.name, declared_text(input)));
    const std::vector<std::string> conditions = contract_.describe().conditions;
    lines.insert(lines.end(), conditions.begin(), conditions.end());
    return join(lines, "\n  ");
  }

  void find_room(Finding& finding) const {
    const auto tell = [&](const Verdict& verdict, const std::string& shapes) {
      if (!verdict.ok()) return show(finding, "A wider profile is not enough:\n", verdict);
      finding.evidence = fmt::format("The model itself accepts {}; only the profile refuses.", shapes);
    };
    const Shape shape = numbers_in(field(finding, "shape"));
    if (const std::optional<size_t> input = input_of(finding); input && !shape.empty()) {
      return tell(check_with(*input, shape), inputs_[*input].name + "=" + to_string(shape));
    }
    if (call_) return tell(*call_, "the shapes given");
    finding.evidence = "The model itself accepts:\n  " + inputs_text();
  }

  void find_fixed_axis(Finding& finding) const {
    const std::optional<size_t> input = input_of(finding);
    const int64_t axis = whole_number(field(finding, "axis")).value_or(-1);
    const bool has_axis = input && axis >= 0 && axis < std::ssize(*inputs_[*input].shape);
    if (!has_axis && !(input && finding.fields.contains("shape"))) {
      const bool is_absent = !input && !field(finding, "input").empty();
      finding.evidence =
          (is_absent ? fmt::format("This model has no input '{}'. It accepts:\n  ", field(finding, "input"))
                     : "The model accepts:\n  ") +
          inputs_text();
      return;
    }
    Shape shape = has_axis ? signature_.shape_at(*input, usual_[kOpt]) : numbers_in(field(finding, "shape"));
    for (const char* name : {"min", "max", "got"}) {
      const std::optional<int64_t> size = whole_number(field(finding, name));
      if (has_axis && size && field(finding, name) != field(finding, "expected")) shape[axis] = *size;
    }
    const Verdict verdict = check_with(*input, shape);
    if (verdict.ok()) {
      finding.evidence = fmt::format(
          "This model accepts {}={}, so the size was fixed elsewhere: in the engine, the config or another export.",
          inputs_[*input].name, to_string(shape));
      return;
    }
    show(finding, "", verdict);
    const std::optional<size_t> fixed = verdict.problems[0].node.empty() ? verdict.problems[0].axis : std::nullopt;
    const std::string weight = fixed ? weight_that_fixes(signature_.graph(), *input, *fixed) : "";
    if (!weight.empty())
      finding.evidence += fmt::format("\n  {} comes from {}", verdict.problems[0].nearest[0], weight);
  }

  /// What a log says of a failure. Each part may be absent.
  struct Clue {
    const Node* node = nullptr;
    std::string_view operators;
    std::vector<int64_t> sizes;
  };

  Clue clue_of(const Finding& finding) const {
    Clue clue{.operators = finding.message->operators};
    for (const Node* node : nodes_within(signature_.graph())) {
      if (node->name == field(finding, "node")) clue.node = node;
    }
    if (finding.fields.contains("a")) clue.sizes = numbers_in(field(finding, "a") + " " + field(finding, "b"));
    return clue;
  }

  /// Whether the first condition that `point` breaks is the one in the log.
  bool fails_so(const Clue& clue, const Point& point) const {
    const std::optional<Judgement> judgement = variants_.judge_if_traced(point);
    if (!judgement || judgement->ok()) return false;
    const Condition& condition = judgement->variant->condition(*judgement->broken);
    if (condition.node == nullptr || (clue.node != nullptr && condition.node != clue.node)) return false;
    if (clue.node == nullptr && !clue.operators.empty() &&
        clue.operators.find(" " + condition.node->op + " ") == std::string_view::npos)
      return false;
    std::vector<int64_t> sizes;
    for (const Operand& operand : condition.operands) sizes.push_back(evaluate(operand.size, point));
    return clue.sizes.empty() || std::ranges::is_permutation(sizes, clue.sizes);
  }

  std::optional<Point> point_in_log(const Clue& clue) const {
    for (const Shape& shape : log_.shapes()) {
      for (size_t input = 0; input < inputs_.size(); ++input) {
        Point point = usual_[kOpt];
        for (size_t axis = 0; axis < shape.size() && shape.size() == inputs_[input].shape->size(); ++axis) {
          if (const auto id = signature_.symbol_at(input, axis)) signature_.set_size(point, *id, shape[axis]);
        }
        if (signature_.shape_at(input, point) == shape && fails_so(clue, point)) return point;
      }
    }
    return std::nullopt;
  }

  /// Each axis with its namesakes, and then the two sides of each picture together.
  std::vector<SymbolSet> ways_to_move() const {
    std::vector<SymbolSet> ways;
    for (int id = 0; id < signature_.count(); ++id) {
      if (fitter_.tied_to(id)[0] == id) ways.push_back(fitter_.tied_to(id));
    }
    for (int id = 1; id < signature_.count(); ++id) {
      const Symbol& before = signature_.symbol(id - 1);
      if (before.input == signature_.symbol(id).input && before.axis > 0)
        ways.push_back(united(fitter_.tied_to(id - 1), fitter_.tied_to(id)));
    }
    return ways;
  }

  /// Sets `causes` to the sizes that give the log's numbers, as "width from 449 to 456".
  std::optional<Point> search(const Clue& clue, std::vector<std::string>& causes) const {
    std::optional<Point> example;
    for (const SymbolSet& axes : ways_to_move()) {
      const bool is_square = axes != fitter_.tied_to(axes[0]);
      if (is_square && example) break;
      Point point = usual_[kOpt];
      const auto fails_at = [&](int64_t size) {
        for (const int id : axes) signature_.set_size(point, id, size);
        return fails_so(clue, point);
      };
      // Without numbers any failure will do, and one of a usual size says more than a tiny one.
      const int64_t start = clue.sizes.empty() ? signature_.size_at(point, axes[0]) : 1;
      int64_t first = start;
      while (first <= kSizesTried && !fails_at(first)) ++first;
      if (first > kSizesTried) continue;
      int64_t last = first;
      while (!clue.sizes.empty() && last < kSizesTried && fails_at(last + 1)) ++last;
      fails_at((first + last) / 2);
      example = point;
      const std::string name = signature_.name(axes[0]) + (is_square ? " and " + signature_.name(axes.back()) : "");
      causes.push_back(first == last ? fmt::format("{} {}", name, first)
                                     : fmt::format("{} {} to {}", name, first, last));
    }
    return example;
  }

  void find_failed_node(Finding& finding) const {
    if (call_ && !call_->ok()) return show(finding, "", *call_);
    Clue clue = clue_of(finding);
    if (const std::optional<Point> point = point_in_log(clue)) return show(finding, "", check(*point));
    const std::string lead = call_ ? "The shapes given work, so they are not the ones that failed. " : "";
    std::vector<std::string> causes;
    std::optional<Point> point = search(clue, causes);
    if (point && !clue.sizes.empty()) {
      return show(finding, fmt::format("{}These numbers come from {}. For example:\n", lead, listed(causes, "or from")),
                  check(*point));
    }
    if (!point && clue.node != nullptr) point = search({.node = clue.node}, causes);
    if (point)
      return show(finding, lead + "The log does not tell the input's size. One that fails in this way:\n",
                  check(*point));
    finding.evidence = lead + "pliant found no input that makes this model fail so. Is it the file that gave the log?";
  }

  Contract contract_;
  const Variants& variants_;
  RangeFitter fitter_;
  const Signature& signature_;
  const std::vector<Port>& inputs_;
  const LogText& log_;
  Box usual_;
  /// The verdict on the shapes that the user gave.
  std::optional<Verdict> call_;
};

}  // namespace

void find_in_model(Explanation& explanation, const LogText& log, const Model& model, const std::string& graph,
                   const Shapes& shapes, const Values& values) {
  const Graph& source = model.data()->graph(graph);
  std::optional<ShapeSearch> search;
  std::string obstacle;
  try {
    search.emplace(model, graph, log);
  } catch (const Error& error) {
    obstacle = error.what();  // such as a plugin operator; the log's own findings still stand
  }
  if (search && (!shapes.empty() || !values.empty())) search->set_call(shapes, values);
  for (Finding& finding : explanation.findings) {
    const Topic topic = finding.message->topic;
    if (topic == Topic::kParserLimit) find_parser_limit(finding, source);
    if (topic == Topic::kOperator) find_operator_uses(finding, source);
    constexpr Topic kAboutShapes[] = {Topic::kOutsideProfile, Topic::kFixedAxis, Topic::kNeedsProfile,
                                      Topic::kFailedNode, Topic::kCorner};
    if (std::ranges::count(kAboutShapes, topic) == 0) continue;
    search ? search->find(finding) : void(finding.evidence = "Its shapes were not searched, since " + obstacle);
  }
}

}  // namespace pliant::interop
