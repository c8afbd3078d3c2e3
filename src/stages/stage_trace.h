#pragma once

#include <span>
#include <vector>

#include "shape/evaluate.h"
#include "stages/scope.h"

// A stage is as much of a graph as can be traced with what the host knows so far. The tracer finds where it ends: a
// node that asks for the elements of data is put off, with all that depends on it.
namespace pliant {

/// A size or an element of a value at a stage's edge. In an import it is a constant or one symbol.
struct Term {
  Dim dim;
  /// For an export: its place in StageTrace::sizes, and Number::least.
  size_t place = 0;
  int64_t least = Number::kUnbounded;
};

/// A RunValue as a trace sees it.
struct Form {
  ValueKind kind = ValueKind::kTensor;
  DType type = DType::kF32;
  std::vector<Term> sizes;
  std::optional<std::vector<Term>> elements;
  /// Where its memory is: its place among the plan's inputs, or else among its outputs.
  std::optional<size_t> input;
  std::optional<size_t> output;
  std::vector<Form> items;
};

/// Where a run stands in a graph.
struct Progress {
  /// The nodes that are left, by their places.
  std::vector<size_t> pending;
  /// Whether the host has just learnt something from the device.
  bool follows_cut = false;

  auto operator<=>(const Progress&) const = default;
};

struct StageTrace {
  struct Edge {
    Slot slot;
    Form form;
  };
  struct Read {
    Slot slot;
    int64_t least;
    /// The elements that are constants.
    std::vector<size_t> constants;
  };

  std::vector<Edge> imports;
  size_t symbol_count = 0;
  /// With guards, as in a Trace. The last is broken if the trace could not go on.
  std::vector<Condition> conditions;
  /// Evaluates the conditions, at these places, and the exports' terms.
  DimProgram sizes;
  std::vector<size_t> condition_places;
  Plan plan;
  std::vector<Edge> exports;

  // What the host does after the plan, in this order.
  std::vector<Read> reads;
  std::vector<size_t> steered_nodes;
  std::vector<Slot> released;
  Progress next;
};

/// Traces the stage that `frame` is ready for. What was constant in one of the `earlier` traces of the same stage, and
/// has changed since, becomes a symbol.
StageTrace trace_stage(const Scope& scope, const Progress& progress, const Frame& frame,
                       std::span<const StageTrace* const> earlier, const std::shared_ptr<DimPool>& dims);

}  // namespace pliant
