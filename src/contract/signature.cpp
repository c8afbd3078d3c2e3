#include "contract/signature.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/element.h"
#include "base/fail.h"
#include "base/text.h"
#include "shape/real.h"

namespace pliant {
namespace {

using Declared = std::vector<DeclaredAxis>;

// ONNX's shape inference makes up unk__7, and torch.export s53.
bool is_serial_number(const std::string& name) {
  return name.starts_with("unk__") ||
         (name.size() > 1 && name[0] == 's' && name.find_first_not_of("0123456789", 1) == std::string::npos);
}

// Exporters also write formulas and serial numbers where a name belongs.
bool is_plain_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 && !is_serial_number(name) &&
         std::all_of(name.begin(), name.end(), is_plain);
}

bool is_wholly_fixed(const Port& input) {
  return input.shape &&
         std::all_of(input.shape->begin(), input.shape->end(), [](const DeclaredAxis& axis) { return axis.size; });
}

bool fits(const DeclaredAxis& axis, int64_t size) {
  return axis.size ? size == *axis.size : size >= 0 && size <= kLargestAxis;
}

bool fits(const Declared& declared, const Shape& shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](const DeclaredAxis& axis, int64_t size) { return fits(axis, size); });
}

// Adds or drops axes of size 1 where that leaves a shape that fits, else at the front.
Shape with_rank(const Declared& declared, Shape shape) {
  while (shape.size() + 1 < declared.size()) shape.insert(shape.begin(), 1);
  while (shape.size() > declared.size() + 1) shape.erase(shape.begin());
  if (shape.size() == declared.size()) return shape;
  const bool grows = shape.size() < declared.size();
  const auto changed_at = [&](size_t axis) {
    Shape changed = shape;
    const auto place = changed.begin() + static_cast<ptrdiff_t>(axis);
    grows ? changed.insert(place, 1) : changed.erase(place);
    return changed;
  };
  for (size_t axis = 0; axis < std::max(shape.size(), declared.size()); ++axis) {
    if ((grows || shape[axis] == 1) && fits(declared, changed_at(axis))) return changed_at(axis);
  }
  return changed_at(0);
}

// The same picture with its channels at the other end, if that is what the input wants.
std::optional<Shape> with_channels_moved(const Declared& declared, const Shape& shape) {
  if (shape.size() < 3 || shape.size() > 4) return std::nullopt;
  for (const int shift : {2, 1}) {
    Shape moved = shape;
    std::rotate(moved.end() - 3, moved.end() - 3 + shift, moved.end());
    const int64_t channels = shift == 2 ? shape.back() : moved.back();
    if (channels <= 4 && fits(declared, moved)) return moved;
  }
  return std::nullopt;
}

Shape closest_declared(const Port& input, const Shape& given, std::vector<Problem>& problems) {
  const Declared& declared = *input.shape;
  std::string remark;
  const auto add = [&](const std::string& reason) -> Problem& {
    return problems.emplace_back(
        Problem{.input = input.name,
                .message = fmt::format("'{}' cannot be {}: {}\n  the model declares {}{}", input.name, to_string(given),
                                       reason, declared_text(input), remark)});
  };
  const bool right_rank = given.size() == declared.size();
  Shape shape = with_rank(declared, given);
  const std::optional<Shape> moved = fits(declared, shape) ? std::nullopt : with_channels_moved(declared, shape);
  if (moved) remark = "; are the channels at the wrong end? Then transpose the picture";
  if (!right_rank) {
    add(fmt::format("it must have {} {}, not {}", declared.size(), declared.size() == 1 ? "axis" : "axes",
                    given.size()));
  }
  bool reported = !right_rank;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (fits(declared[axis], shape[axis])) continue;
    const int64_t wanted = declared[axis].size.value_or(std::clamp<int64_t>(shape[axis], 1, kLargestAxis));
    if (!reported) {
      const std::string rule = declared[axis].size ? std::to_string(wanted) : fmt::format("0 to {}", kLargestAxis);
      Problem& problem = add(fmt::format("axis {} must be {}, not {}", axis, rule, shape[axis]));
      problem.axis = axis;
      problem.got = shape[axis];
      problem.nearest = {wanted};
      reported = moved.has_value();
    }
    shape[axis] = wanted;
  }
  return moved.value_or(shape);
}

}  // namespace

std::string declared_text(const Port& input) {
  if (!input.shape) return "any shape";
  if (input.shape->empty()) return "a scalar";
  std::vector<std::string> axes;
  for (const DeclaredAxis& axis : *input.shape) {
    axes.push_back(axis.size ? std::to_string(*axis.size) : is_plain_name(axis.name) ? axis.name : "?");
  }
  return join(axes, " x ");
}

Signature::Signature(const Graph& graph) : graph_(graph), symbols_(symbols_of(graph)) {
  for (const Port& input : graph.inputs) ids_.emplace_back(input.shape ? input.shape->size() : 0, -1);
  for (int id = 0; id < count(); ++id) {
    if (!symbol(id).is_value) {
      ids_[symbol(id).input][symbol(id).axis] = id;
    } else if (symbol(id).axis == 0) {
      value_inputs_.push_back(input_of(id).name);
    }
  }
  name_symbols();
}

void Signature::name_symbols() {
  std::map<std::string, int> uses;
  for (int id = 0; id < count(); ++id) ++uses[local_name(id)];
  for (int id = 0; id < count(); ++id) {
    const std::string local = local_name(id);
    const std::string& input = input_of(id).name;
    if (symbol(id).is_value) {
      names_.push_back(local);
    } else if (!is_plain_name(local)) {
      names_.push_back(fmt::format("{}.shape[{}]", input, symbol(id).axis));
    } else {
      names_.push_back(uses[local] == 1 ? local : input + "." + local);
    }
  }
}

std::string Signature::local_name(int id) const {
  const Port& input = input_of(id);
  const size_t axis = symbol(id).axis;
  if (symbol(id).is_value) return input.shape->empty() ? input.name : fmt::format("{}[{}]", input.name, axis);
  const std::string& name = (*input.shape)[axis].name;
  const auto uses = std::count_if(input.shape->begin(), input.shape->end(),
                                  [&](const DeclaredAxis& other) { return other.name == name; });
  return is_plain_name(name) && uses == 1 ? name : fmt::format("axis {}", axis);
}

std::optional<int> Signature::symbol_at(size_t input, size_t axis) const {
  return ids_[input][axis] >= 0 ? std::optional(ids_[input][axis]) : std::nullopt;
}

void Signature::check_names(const Shapes& shapes, const Values& values) const {
  std::vector<std::string> known;
  std::vector<std::string> missing;
  for (const Port& input : graph_.inputs) {
    known.push_back(input.name);
    if (!shapes.contains(input.name) && !is_wholly_fixed(input)) {
      missing.push_back(fmt::format("'{}' ({})", input.name, declared_text(input)));
    }
  }
  const auto check = [&](const std::string& name) {
    if (std::find(known.begin(), known.end(), name) != known.end()) return;
    if (graph_.weights.contains(name)) fail("'{}' is a weight of the model, not an input; leave it out", name);
    fail("the model has no input '{}'; it takes {}{}", name, known.empty() ? "none" : quoted_list(known),
         suggestion(name, known));
  };
  for (const auto& [name, shape] : shapes) check(name);
  for (const auto& [name, elements] : values) check(name);
  if (!missing.empty()) fail("missing input{} {}", missing.size() == 1 ? "" : "s", join(missing, ", "));
}

void Signature::read_values(const Values& values, Point& point) const {
  for (int id = 0; id < count(); ++id) {
    if (!symbol(id).is_value) continue;
    const Port& input = input_of(id);
    const int64_t wanted = element_count(shape_at(symbol(id).input, point));
    const auto given = values.find(input.name);
    if (given == values.end()) {
      fail("the values of '{}' set a shape, so they are needed too: give its {} number{}", input.name, wanted,
           wanted == 1 ? "" : "s");
    }
    if (static_cast<int64_t>(given->second.size()) != wanted) {
      fail("'{}' holds {}, not {}", input.name, counted(wanted, "number"), given->second.size());
    }
    const double value = given->second[symbol(id).axis];
    if (is_real(id)) {
      point[id] = real_constant(input.type == DType::kF64 ? value : static_cast<float>(value)).constant();
    } else if (value == std::trunc(value) && (largest(id) > 1 || value == 0 || value == 1)) {
      point[id] = truncate_to_integer(value);
    } else {
      fail("'{}' is {}, so it cannot hold {}", input.name, name_of(input.type), value);
    }
  }
}

Point Signature::read(const Shapes& shapes, const Values& values, std::vector<Problem>& problems) const {
  Point point(symbols_.size());
  size_t found = 0;
  bool missing = false;
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Port& input = graph_.inputs[i];
    const auto given = shapes.find(input.name);
    if (given == shapes.end()) {
      missing = missing || !is_wholly_fixed(input);
      continue;
    }
    ++found;
    if (!input.shape) continue;
    const auto take = [&](const Shape& shape) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (ids_[i][axis] >= 0) point[ids_[i][axis]] = shape[axis];
      }
    };
    fits(*input.shape, given->second) ? take(given->second) : take(closest_declared(input, given->second, problems));
  }
  if (missing || found != shapes.size() || !values.empty()) check_names(shapes, values);
  // A value input of the wrong shape has the wrong count of values too, and its shape is the better thing to name.
  Values usable = values;
  for (const Problem& problem : problems) {
    if (usable.contains(problem.input)) usable[problem.input] = values_at(usual_point())[problem.input];
  }
  read_values(usable, point);
  return point;
}

Shape Signature::shape_at(size_t input, const Point& point) const {
  Shape shape;
  for (size_t axis = 0; axis < ids_[input].size(); ++axis) {
    const int id = ids_[input][axis];
    shape.push_back(id >= 0 ? point[id] : *(*graph_.inputs[input].shape)[axis].size);
  }
  return shape;
}

Shapes Signature::shapes_at(const Point& point) const {
  Shapes shapes;
  for (size_t i = 0; i < graph_.inputs.size(); ++i) shapes[graph_.inputs[i].name] = shape_at(i, point);
  return shapes;
}

Values Signature::values_at(const Point& point) const {
  Values values;
  for (int id = 0; id < count(); ++id) {
    if (!symbol(id).is_value) continue;
    values[input_of(id).name].push_back(is_real(id) ? real_value(point[id]) : static_cast<double>(point[id]));
  }
  return values;
}

int64_t Signature::size_at(const Point& point, int id) const {
  const int64_t size = is_real(id) ? truncate_to_integer(real_value(point[id])) : point[id];
  return std::clamp(size, -kLargestAxis, kLargestAxis);
}

void Signature::set_size(Point& point, int id, int64_t size) const {
  point[id] = is_real(id) ? real_constant(static_cast<double>(size)).constant() : std::min(size, largest(id));
}

std::string Signature::text_at(const Point& point, int id) const {
  return is_real(id) ? fmt::format("{:g}", real_value(point[id])) : std::to_string(point[id]);
}

Point Signature::usual_point(int64_t side) const {
  Point point(symbols_.size());
  for (int id = 0; id < count(); ++id) {
    const bool is_batch = !symbol(id).is_value && symbol(id).axis == 0;
    set_size(point, id, std::min(is_batch ? 2 : side, largest(id)));
  }
  return point;
}

}  // namespace pliant
