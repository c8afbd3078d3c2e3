#pragma once

#include <optional>
#include <vector>

#include "contract/probe.h"

namespace pliant {

/// A broken condition, and the symbols whose change mends it.
struct Fault {
  Judgement judgement;
  /// Where it was judged: the point asked about, with the faults before this one mended.
  Point point;
  /// Empty if no change was found.
  SymbolSet moved;
};

struct Repair {
  std::vector<Fault> faults;
  /// A point that the contract accepts.
  std::optional<Point> point;
};

/// Mends the broken conditions one after another, each by the smallest change found. The search is bounded: it may miss
/// a valid point, but never gives one that is not.
Repair repair(const Variants& variants, Point point);

}  // namespace pliant
