#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/model_data.h"
#include "ops/trace.h"
#include "pliant/contract.h"

namespace pliant {

class Variants;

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

  /// The inputs whose values set a shape, and so must be given as Values.
  const std::vector<std::string>& value_inputs() const;

  /// Throws ShapeError for shapes or ranks that are refused, and Error for a wrong or missing input name. An input
  /// whose declared shape is wholly fixed may be left out.
  Admission admit(const Shapes& inputs, const Values& values = {}) const;
  bool accepts(const Shapes& inputs, const Values& values = {}) const;
  Verdict check(const Shapes& inputs, const Values& values = {}) const;

  /// The way in to the conditions themselves: see probe.h, nearest.h and rules.h.
  const Variants& variants() const { return *variants_; }

 private:
  std::shared_ptr<const ModelData> model_;
  std::unique_ptr<const Variants> variants_;
};

}  // namespace pliant
