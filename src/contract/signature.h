#pragma once

#include <string>
#include <vector>

#include "ops/trace.h"
#include "pliant/contract.h"

namespace pliant {

/// A value for each symbol of a graph.
using Point = std::vector<int64_t>;

/// A graph's inputs as it declares them. It turns a call's shapes into a Point and back, and names the symbols.
class Signature {
 public:
  explicit Signature(const Graph& graph);

  const Graph& graph() const { return graph_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const Symbol& symbol(int id) const { return symbols_[static_cast<size_t>(id)]; }
  int count() const { return static_cast<int>(symbols_.size()); }
  const Port& input_of(int id) const { return graph_.inputs[symbol(id).input]; }
  /// The symbol of a free axis.
  std::optional<int> symbol_at(size_t input, size_t axis) const;
  /// The inputs whose values set a shape.
  const std::vector<std::string>& value_inputs() const { return value_inputs_; }

  /// A name that no other symbol has: "width", "state.width" or "x[3]".
  const std::string& name(int id) const { return names_[static_cast<size_t>(id)]; }
  /// The name within its input: "width" or "axis 3".
  std::string local_name(int id) const;

  /// An input whose declared shape is wholly fixed may be left out. A shape that breaks its declaration adds to
  /// `problems`, and the closest one that does not is read in its place.
  Point read(const Shapes& shapes, const Values& values, std::vector<Problem>& problems) const;
  Shape shape_at(size_t input, const Point& point) const;
  Shapes shapes_at(const Point& point) const;
  Values values_at(const Point& point) const;

  /// A symbol as a whole number, whether or not it holds a real.
  int64_t size_at(const Point& point, int id) const;
  void set_size(Point& point, int id, int64_t size) const;
  int64_t largest(int id) const { return symbol(id).is_value && input_of(id).type == DType::kBool ? 1 : kLargestAxis; }
  bool is_real(int id) const { return symbol(id).is_value && is_float(input_of(id).type); }
  std::string text_at(const Point& point, int id) const;

  /// Sizes that are unlikely to be special, to begin with where no call gives any: a batch of 2, and `side` elsewhere.
  Point usual_point(int64_t side = 256) const;

 private:
  void name_symbols();
  void check_names(const Shapes& shapes, const Values& values) const;
  void read_values(const Values& values, Point& point) const;

  const Graph& graph_;
  std::vector<Symbol> symbols_;
  std::vector<std::string> names_;
  std::vector<std::string> value_inputs_;
  /// By input and axis: the symbol, or -1.
  std::vector<std::vector<int>> ids_;
};

/// "batch x 3 x height x width".
std::string declared_text(const Port& input);

}  // namespace pliant
