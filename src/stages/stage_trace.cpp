#include "stages/stage_trace.h"

#include <algorithm>

#include "ops/control.h"
#include "stages/edge_tracer.h"

namespace pliant {
namespace {

/// The elements from which a weight is worth packing only once.
constexpr int64_t kLargeWeight = 4096;

/// Sorts the pending nodes into those that this stage runs, those that the host steers after it, and the rest.
class StageCutter {
 public:
  StageCutter(const Scope& scope, const Frame& frame, EdgeTracer& tracer, StageTrace& stage)
      : scope_(scope), frame_(frame), tracer_(tracer), stage_(stage), marks_(scope.size()) {
    for (Slot slot = 0; slot < scope.size(); ++slot) {
      const Tensor* weight = scope.weight(slot);
      marks_[slot].is_fixed = weight != nullptr;
      marks_[slot].is_large = weight != nullptr && weight->count() >= kLargeWeight;
    }
  }

  void cut(const Progress& progress) {
    for (const size_t node : progress.pending) {
      const std::vector<Slot>& reads = scope_.uses(node).reads;
      const auto any_read = [&](bool Marks::*mark) {
        return std::ranges::any_of(reads, [&](Slot slot) { return marks_[slot].*mark; });
      };
      const bool is_fixed = std::ranges::all_of(reads, [&](Slot slot) { return marks_[slot].is_fixed; });
      // A new count may call for a new trace. Large weights wait for the stage after, so that they are not packed
      // again.
      const bool waits =
          any_read(&Marks::is_awaited) || (progress.follows_cut && !is_fixed && any_read(&Marks::is_large));
      if (waits) put_off_.push_back(node);
      const bool is_traced = !waits && try_to_trace(node);
      if (is_traced) traced_.push_back(node);
      const bool is_large = is_fixed && any_read(&Marks::is_large);
      for (const Slot slot : scope_.uses(node).writes)
        marks_[slot] = {.is_made = is_traced, .is_awaited = !is_traced, .is_fixed = is_fixed, .is_large = is_large};
    }
    mark_needs();
    hand_over();
    stage_.next.follows_cut = !stage_.reads.empty() || !stage_.steered_nodes.empty();
  }

 private:
  struct Marks {
    bool is_made = false;
    bool is_awaited = false;
    /// It follows from weights alone.
    bool is_fixed = false;
    bool is_large = false;
    /// By a later stage, or as an output.
    bool is_needed = false;
    /// In the frame, as soon as this stage has run.
    bool is_due = false;
  };

  bool try_to_trace(size_t place) {
    const Node& node = scope_.graph().nodes[place];
    const std::optional<Cut> cut = is_handled_by_host(node) ? Cut{} : tracer_.try_node(node);
    if (!cut) return true;
    if (node.op == "If" || node.op == "Loop" || is_handled_by_host(node)) {
      stage_.steered_nodes.push_back(place);
    } else {
      ask_for(cut->value, node);
      put_off_.push_back(place);
    }
    return false;
  }

  /// Has the host read one of a node's inputs. Those that look like it, as a Slice's ends look like its starts, are
  /// read too, which spares a stage for each.
  void ask_for(const std::string& name, const Node& node) {
    if (name.empty() || std::ranges::count(node.inputs, name) == 0)
      fail_unsupported("sizes that depend on the inputs' contents inside {} ({})", node.name, node.op);
    const Value wanted = tracer_.find(name);
    for (auto input = std::ranges::find(node.inputs, name); input != node.inputs.end(); ++input) {
      if (input->empty()) continue;
      const Slot slot = scope_.slot(*input);
      const Value value = tracer_.find(*input);
      const bool is_alike = value.type == wanted.type && value.shape == wanted.shape && !value.elements &&
                            value.kind == ValueKind::kTensor && scope_.weight(slot) == nullptr;
      if ((*input != name && !is_alike) || std::ranges::count(stage_.reads, slot, &StageTrace::Read::slot) > 0)
        continue;
      stage_.reads.push_back({slot, node.op == "TakeFirst" ? 0 : Number::kUnbounded});
      const std::vector<std::optional<Dim>> parts = known_parts(tracer_, value);
      for (size_t i = 0; i < parts.size(); ++i) {
        if (parts[i] && parts[i]->is_constant()) stage_.reads.back().constants.push_back(i);
      }
    }
  }

  /// A trace is bound to a sequence's length and to the position in it, which in a loop change with every trip.
  bool is_handled_by_host(const Node& node) const {
    const bool moves_tensors = node.op == "SequenceAt" || node.op == "SequenceInsert" || node.op == "SequenceErase" ||
                               node.op == "SequenceLength" || node.op == "Identity";
    if (!scope_.is_repeated() || !moves_tensors || node.inputs.empty() || node.inputs[0].empty()) return false;
    const Held& value = frame_[scope_.slot(node.inputs[0])];
    return value && value->kind == ValueKind::kSequence;
  }

  void mark_needs() {
    for (const StageTrace::Read& read : stage_.reads) marks_[read.slot].is_due = true;
    for (const size_t node : stage_.steered_nodes) {
      // A body reads weights where they lie.
      for (const Slot slot : scope_.uses(node).reads) marks_[slot].is_due |= scope_.weight(slot) == nullptr;
      for (const std::string& name : scope_.graph().nodes[node].inputs) {
        if (!name.empty()) marks_[scope_.slot(name)].is_due = true;
      }
    }
    for (const Slot slot : scope_.outputs()) {
      marks_[slot].is_needed = true;
      marks_[slot].is_due |= marks_[slot].is_made || put_off_.empty();
    }
    for (const size_t node : put_off_) need_reads(node);

    // What follows from weights alone is traced again where it is used, so that it stays a constant there.
    std::vector<size_t>& pending = stage_.next.pending = put_off_;
    for (auto node = traced_.rbegin(); node != traced_.rend(); ++node) {
      const std::vector<Slot>& writes = scope_.uses(*node).writes;
      if (std::ranges::any_of(writes, [&](Slot slot) { return marks_[slot].is_due || !marks_[slot].is_fixed; })) {
        for (const Slot slot : writes) marks_[slot].is_due |= marks_[slot].is_needed;
      } else if (std::ranges::any_of(writes, [&](Slot slot) { return marks_[slot].is_needed; })) {
        pending.push_back(*node);
        need_reads(*node);
      }
    }
    std::ranges::sort(pending);
  }

  void need_reads(size_t node) {
    for (const Slot slot : scope_.uses(node).reads) marks_[slot].is_needed = true;
  }

  void hand_over() {
    for (Slot slot = 0; slot < scope_.size(); ++slot) {
      const Marks& marks = marks_[slot];
      if (marks.is_due && (marks.is_made || scope_.weight(slot) != nullptr)) tracer_.export_value(slot);
      if (!marks.is_needed && (marks.is_due || frame_[slot])) stage_.released.push_back(slot);
    }
  }

  const Scope& scope_;
  const Frame& frame_;
  EdgeTracer& tracer_;
  StageTrace& stage_;
  std::vector<Marks> marks_;
  std::vector<size_t> traced_;
  std::vector<size_t> put_off_;
};

}  // namespace

StageTrace trace_stage(const Scope& scope, const Progress& progress, const Frame& frame,
                       std::span<const StageTrace* const> earlier, const std::shared_ptr<DimPool>& dims) {
  // Where the conditions leave a symbol one value, a second trace has that constant in its place.
  for (NumberSet pinned;;) {
    StageTrace stage;
    EdgeTracer tracer(scope, frame, earlier, pinned, dims, stage);
    try {
      StageCutter(scope, frame, tracer, stage).cut(progress);
    } catch (const EdgeTracer::Stop&) {
      tracer.finish();
      return stage;
    }
    NumberSet fixed = tracer.finish();
    if (fixed.empty() || !pinned.empty()) return stage;
    pinned = std::move(fixed);
  }
}

}  // namespace pliant
