#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pliant/error.h"
#include "pliant/model.h"
#include "pliant/tensor.h"

namespace pliant {

class GraphContract;

/// The elements of small inputs whose values set a shape, by input name.
using Values = std::map<std::string, std::vector<double>>;
/// A shape in which a size that only a run can tell is absent.
using PartialShape = std::vector<std::optional<int64_t>>;

/// One reason why shapes are refused.
struct Problem {
  /// Empty if no input is at fault.
  std::string input;
  /// These three are given where one axis is at fault. `nearest` holds the valid sizes next below and above `got`.
  std::optional<size_t> axis;
  std::optional<int64_t> got;
  std::vector<int64_t> nearest;
  /// The node that would fail. Empty if the input's declared shape is what refuses.
  std::string node;
  /// A headline, then indented lines.
  std::string message;
};

/// What a contract says of some shapes.
struct Verdict {
  std::vector<Problem> problems;
  /// Valid shapes for every input, close to the refused ones. Empty if none were found or none are needed.
  Shapes nearest;
  /// The values that go with `nearest`.
  Values nearest_values;
  /// Empty if the shapes are refused.
  std::map<std::string, PartialShape> outputs;
  /// What only a run can tell.
  std::vector<std::string> runtime_checks;
  /// Reasons to think that the shapes, though they run, are a mistake.
  std::vector<std::string> warnings;
  /// The whole refusal, as ShapeError gives it. Empty if the shapes are accepted.
  std::string refusal;

  bool ok() const { return problems.empty(); }
};

/// Shapes that a model does not accept.
class ShapeError : public Error {
 public:
  explicit ShapeError(Verdict verdict)
      : Error(ErrorKind::kRefused, verdict.refusal), verdict_(std::make_shared<const Verdict>(std::move(verdict))) {}

  const std::vector<Problem>& problems() const noexcept { return verdict_->problems; }
  const Shapes& nearest() const noexcept { return verdict_->nearest; }
  const Verdict& verdict() const noexcept { return *verdict_; }

 private:
  std::shared_ptr<const Verdict> verdict_;
};

struct AxisDescription {
  /// The size if it is fixed, else an input axis's name or an output axis's formula.
  std::string text;
  /// Set if the axis has the same size in every accepted call.
  std::optional<int64_t> size;
  /// For a free axis of an input, the sizes that it may have: "a multiple of 32, or up to 7 below one".
  std::string rule;
  /// For a free axis that can have only one size, what fixes it: "axis 0 of the weight 'fc.weight' (1024x768)".
  std::string fixed_by;
  /// Absent if `rule` is proved for all sizes.
  std::optional<int64_t> checked_up_to;
  /// Whether this axis counts rows that never mix, so that calls may be joined along it.
  bool is_batch = false;
};

struct PortDescription {
  std::string name;
  DType type = DType::kF32;
  std::vector<AxisDescription> axes;
  /// For an input: whether its values set a shape.
  bool sets_shape = false;
};

/// The accepted shapes in words.
struct Description {
  std::vector<PortDescription> inputs;
  std::vector<PortDescription> outputs;
  /// Everything that a call must meet beyond the declared shapes: the axes' own rules, then `relations`.
  std::vector<std::string> conditions;
  /// The conditions that tie several axes together.
  std::vector<std::string> relations;
  /// Short names that the formulas use: "a = ceil(height / 16)".
  std::vector<std::string> definitions;
  /// How far the description can be trusted, where it is not proved.
  std::vector<std::string> caveats;
  std::vector<std::string> runtime_checks;
  std::vector<std::string> warnings;
};

/// As `pliant inspect` prints it.
std::string to_string(const Description& description);

/// The shapes that one graph of a model accepts. Copies share their state, and every method may be called from several
/// threads at once. Every method throws Error for a wrong or missing input name.
class Contract {
 public:
  /// `graph` picks one in a model that has several. Throws if it has unsupported operators or is malformed.
  explicit Contract(const Model& model, const std::string& graph = "");

  /// The answer alone, in microseconds.
  bool accepts(const Shapes& inputs, const Values& values = {}) const;
  /// The answer, with the output shapes or with the reasons.
  Verdict check(const Shapes& inputs, const Values& values = {}) const;
  /// `inputs` if they are accepted, else close shapes that are. Throws ShapeError if none are found.
  Shapes nearest(const Shapes& inputs, const Values& values = {}) const;
  Description describe() const;

  const GraphContract& details() const { return *contract_; }

 private:
  std::shared_ptr<const GraphContract> contract_;
};

}  // namespace pliant
