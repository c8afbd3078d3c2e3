#pragma once

#include <memory>
#include <mutex>

#include "base/recent_cache.h"
#include "contract/graph_contract.h"
#include "passes/passes.h"
#include "pliant/engine.h"
#include "runtime/backend.h"
#include "stages/run_value.h"

namespace pliant {

class StagedGraph;
struct StageCall;

/// A plan that is ready to run at one set of shapes. For a graph that runs in stages, it is the first stage's.
struct Prepared {
  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const BoundPlan> bound;
  /// In the order of the graph's outputs. A size that only a run can tell is -1.
  std::vector<Shape> output_shapes;
  /// Null unless the inputs' contents set a size or steer the control flow.
  StagedGraph* staged = nullptr;
  /// For `staged`: the inputs, all but their memory.
  std::vector<RunValue> inputs;
};

/// A graph on a back end: bounded caches of executables, one for each variant of its trace, and of bindings. It may be
/// used from several threads.
class CompiledGraph {
 public:
  CompiledGraph(std::shared_ptr<const ModelData> model, const EngineOptions& options);
  ~CompiledGraph();

  const Graph& graph() const { return graph_; }
  Backend& backend() const { return *backend_; }
  Precision precision() const { return precision_; }
  const std::vector<std::string>& value_inputs() const { return contract_.value_inputs(); }

  /// Judges the shapes, and compiles and binds whatever they need that is not cached.
  std::shared_ptr<const Prepared> prepare(const Shapes& shapes, const Values& values = {});
  int tune(const Shapes& shapes, const Values& values);

 private:
  using Key = std::pair<Shapes, Values>;
  struct Stages;

  /// Fills in all that `prepared` says of stages, and returns the first.
  StageCall prepare_stages(const Admission& admission, Prepared& prepared);
  std::shared_ptr<const Executable> compile(Plan plan) const;
  std::shared_ptr<const Executable> executable_for(const Admission& admission);

  std::shared_ptr<const ModelData> model_;
  const Graph& graph_;
  GraphContract contract_;
  std::shared_ptr<Backend> backend_;
  Precision precision_;
  PassOptions passes_;

  std::mutex compiling_;
  RecentCache<std::shared_ptr<const Trace>, Executable> executables_;
  std::unique_ptr<Stages> stages_;

  RecentCache<Key, Prepared> prepared_;
};

}  // namespace pliant
