#pragma once

#include <memory>
#include <vector>

#include "graph/model_data.h"
#include "ops/trace.h"

namespace pliant {

/// Shapes that the contract accepts.
struct Admission {
  /// The trace that describes them. The same object for all shapes that pass its guards.
  std::shared_ptr<const Trace> variant;
  /// What that trace was made with.
  TraceOptions options;
  std::vector<int64_t> symbols;
};

/// The shapes that one graph accepts. It may be used from several threads.
class GraphContract {
 public:
  /// Traces the graph, and throws what `trace` throws.
  GraphContract(std::shared_ptr<const ModelData> model, const Graph& graph);
  ~GraphContract();

  /// Throws ShapeError for shapes or ranks that are refused, and Error for a wrong or missing input name.
  Admission admit(const Shapes& inputs) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pliant
