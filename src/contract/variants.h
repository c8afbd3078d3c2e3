#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "contract/signature.h"
#include "shape/evaluate.h"
#include "shape/parts.h"

namespace pliant {

/// Some of a trace's conditions, compiled to be evaluated in order.
class Checklist {
 public:
  void add(const Condition& condition, size_t index);
  /// The index of the first condition that is false.
  std::optional<size_t> first_false(const Point& point) const;
  /// The indices of them all.
  std::vector<size_t> all_false(const Point& point) const;
  /// The instructions that one evaluation takes.
  size_t cost() const { return program_.size() + 8; }

 private:
  const int64_t* run(const Point& point) const;

  DimProgram program_;
  /// Each slot once, with the first condition that it holds.
  std::vector<std::pair<size_t, size_t>> slots_;
  std::vector<bool> is_listed_;
};

/// One trace of a graph, ready to judge the shapes that pass its guards.
class Variant {
 public:
  Variant(const Signature& signature, const std::shared_ptr<DimPool>& dims, const Point& hint);

  const Trace& trace() const { return trace_; }
  const TraceOptions& options() const { return options_; }
  const Condition& condition(size_t index) const { return trace_.conditions[index]; }
  const Checklist& checklist() const { return checklist_; }
  /// The axes that it was traced with as the constant 0.
  const SymbolSet& empty_axes() const { return empty_axes_; }

  /// The symbols that decide a condition. For one that is plainly false, these are the symbols that chose this variant.
  const SymbolSet& symbols_of(size_t condition) const;

 private:
  TraceOptions options_;
  SymbolSet empty_axes_;
  Trace trace_;
  Checklist checklist_;
  mutable std::once_flag symbols_found_;
  mutable std::vector<SymbolSet> symbols_;
};

struct Judgement {
  std::shared_ptr<const Variant> variant;
  /// The first of its conditions that is false.
  std::optional<size_t> broken;

  bool ok() const { return !broken; }
};

/// The traces of one graph, made as shapes call for them. It may be used from several threads.
class Variants {
 public:
  Variants(const Graph& graph, std::shared_ptr<DimPool> dims);

  const Signature& signature() const { return signature_; }
  const std::shared_ptr<DimPool>& dims() const { return dims_; }

  Judgement judge(const Point& point) const;
  /// Nothing if the answer needs a new trace.
  std::optional<Judgement> judge_if_traced(const Point& point) const;

 private:
  using List = std::vector<std::shared_ptr<const Variant>>;
  std::shared_ptr<const List> known() const;

  Signature signature_;
  std::shared_ptr<DimPool> dims_;
  /// Held for as long as a trace takes, so that two threads do not make the same variant.
  mutable std::mutex tracing_;
  mutable std::mutex list_mutex_;
  mutable std::shared_ptr<const List> list_;
};

/// The free axes of size 0.
SymbolSet empty_axes_at(const Signature& signature, const Point& point);

}  // namespace pliant
