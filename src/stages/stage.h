#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/recent_cache.h"
#include "runtime/backend.h"
#include "stages/stage_trace.h"

namespace pliant {

/// What turns the traces of one engine's stages into executables.
struct StageCompiler {
  std::shared_ptr<DimPool> dims;
  std::function<std::shared_ptr<const Executable>(Plan)> compile;
};

class Stage;
class StagedGraph;

/// One trace of a stage, compiled.
struct StageVariant {
  StageVariant(StageTrace traced, const StageCompiler& compiler, Stage* following);

  /// Without its plan, which is the executable's.
  StageTrace trace;
  std::shared_ptr<const Executable> executable;
  /// Null after the last stage.
  Stage* next;
  mutable RecentCache<std::vector<int64_t>, BoundPlan> bindings;
};

/// A stage that is ready to run on one frame.
struct StageCall {
  std::shared_ptr<const StageVariant> variant;
  std::vector<int64_t> symbols;
  /// By symbol: its Number::origin.
  std::vector<int64_t> origins;
  /// What StageTrace::sizes evaluates to.
  std::vector<int64_t> sizes;
  std::vector<std::shared_ptr<void>> inputs;

  std::shared_ptr<const BoundPlan> bind() const;
};

/// The work from one point of progress to the next cut. It may be used from several threads.
class Stage {
 public:
  Stage(StagedGraph& graph, Progress progress) : graph_(graph), progress_(std::move(progress)) {}

  /// Finds or makes the variant for a frame. Throws ShapeError if the frame's sizes break a condition.
  StageCall prepare(const Frame& frame);
  std::vector<std::shared_ptr<const StageVariant>> variants() const;

 private:
  StagedGraph& graph_;
  Progress progress_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const StageVariant>> variants_;
};

/// A graph or a body, and its stages as far as runs have found them. Runs that differ early share the later stages
/// wherever they have the same nodes left. It may be used from several threads.
class StagedGraph {
 public:
  StagedGraph(const Graph& graph, const StageCompiler& compiler, const Scope* outer = nullptr,
              bool is_loop_body = false);

  const Scope& scope() const { return scope_; }
  const StageCompiler& compiler() const { return compiler_; }
  Stage& first_stage() const { return *first_; }
  Stage& stage_at(const Progress& progress);
  /// A subgraph of one of this graph's nodes.
  StagedGraph& body(const Node& node, std::string_view attribute);

  /// The plans compiled so far, as text.
  std::string describe(const std::string& prefix = "") const;

 private:
  Scope scope_;
  const StageCompiler& compiler_;
  mutable std::mutex mutex_;
  std::map<Progress, Stage> stages_;
  std::vector<const Stage*> in_order_;
  std::map<std::pair<const Node*, std::string>, std::unique_ptr<StagedGraph>> bodies_;
  Stage* first_;
};

}  // namespace pliant
