#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "contract/graph_contract.h"
#include "pliant/engine.h"
#include "runtime/backend.h"

namespace pliant {

/// A plan that is ready to run at one set of shapes.
struct Prepared {
  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const BoundPlan> bound;
  /// In the order of the plan's outputs.
  std::vector<Shape> output_shapes;
};

/// A graph on a back end: one executable for each variant of its trace, and a bounded cache of bindings. It may be used
/// from several threads.
class CompiledGraph {
 public:
  CompiledGraph(std::shared_ptr<const ModelData> model, const EngineOptions& options);

  const Graph& graph() const { return graph_; }
  Backend& backend() const { return *backend_; }
  Precision precision() const { return precision_; }
  const std::vector<std::string>& value_inputs() const { return contract_.value_inputs(); }

  /// Judges the shapes, and compiles and binds whatever they need that is not cached.
  std::shared_ptr<const Prepared> prepare(const Shapes& shapes, const Values& values = {});
  int tune(const Shapes& shapes, const Values& values);

 private:
  using Key = std::pair<Shapes, Values>;
  using Recent = std::list<std::pair<Key, std::shared_ptr<const Prepared>>>;

  std::shared_ptr<const Prepared> find(const Key& key);
  std::shared_ptr<const Executable> executable_for(const Admission& admission);

  std::shared_ptr<const ModelData> model_;
  const Graph& graph_;
  GraphContract contract_;
  std::shared_ptr<Backend> backend_;
  Precision precision_;

  std::mutex compiling_;
  std::map<std::shared_ptr<const Trace>, std::shared_ptr<const Executable>> executables_;

  std::mutex caching_;
  Recent recent_;  // the latest first
  std::map<Key, Recent::iterator> cached_;
};

}  // namespace pliant
