#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "stages/run_value.h"

namespace pliant {

/// The names of one graph or body, numbered as the slots of its frame.
class Scope {
 public:
  struct Uses {
    /// With what the node's bodies take from around it.
    std::vector<Slot> reads;
    std::vector<Slot> writes;
  };
  struct Capture {
    Slot outer;
    Slot own;
  };

  /// `outer` is the scope that a body lies in. Both must outlive this.
  Scope(const Graph& graph, const Scope* outer, bool is_loop_body);

  const Graph& graph() const { return *graphs_.back(); }
  /// From the outermost to this one.
  const std::vector<const Graph*>& graphs() const { return graphs_; }
  /// Whether it is, or lies in, the body of a Loop.
  bool is_repeated() const { return is_repeated_; }

  size_t size() const { return names_.size(); }
  Slot slot(const std::string& name) const { return slots_.at(name); }
  std::optional<Slot> find(const std::string& name) const;
  const std::string& name(Slot slot) const { return names_[slot]; }
  /// Null unless the slot is that of a weight, of this graph or of one around it.
  const Tensor* weight(Slot slot) const { return weights_[slot]; }

  const Uses& uses(size_t node) const { return uses_[node]; }
  /// The graph's inputs are its first slots.
  const std::vector<Slot>& outputs() const { return outputs_; }
  /// The values that a body takes from around it, other than weights.
  const std::vector<Capture>& captures() const { return captures_; }

 private:
  Slot add(const std::string& name, const Tensor* weight);
  Slot resolve(const std::string& name, const Scope* outer);

  std::vector<const Graph*> graphs_;
  bool is_repeated_;
  std::unordered_map<std::string, Slot> slots_;
  std::vector<std::string> names_;
  std::vector<const Tensor*> weights_;
  std::vector<Uses> uses_;
  std::vector<Slot> outputs_;
  std::vector<Capture> captures_;
};

}  // namespace pliant
