#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "contract/variants.h"
#include "shape/valid_set.h"

namespace pliant {

/// The work that a search may still do. It is counted, not timed, so that answers do not depend on the machine's load.
struct Budget {
  /// `effort` 1 is a few hundredths of a second.
  explicit Budget(const Variants& variants, int effort = 1);

  int64_t instructions;
  int64_t traces;
};

/// Judges many points by some of the conditions. Guards always count.
class Probe {
 public:
  using Filter = std::function<bool(const Variant&, size_t condition)>;

  /// With no filter it agrees with Variants::judge.
  Probe(const Variants& variants, Budget& budget, Filter filter = nullptr);

  const Signature& signature() const { return variants_.signature(); }
  /// False too where the budget did not suffice to tell.
  bool passes(const Point& point);
  bool is_exhausted() const { return budget_.instructions <= 0 || out_of_traces_; }

  /// The sizes of one symbol that pass while the others stay at `point`.
  ValidSet valid_sizes(Point point, int symbol);

 private:
  struct View {
    std::shared_ptr<const Variant> variant;
    Checklist checklist;
    Dims guards;
    Dims demands;
  };
  const View& view_of(const std::shared_ptr<const Variant>& variant);
  std::optional<Periodicity> prove(const Point& point, int symbol) const;

  const Variants& variants_;
  Budget& budget_;
  Filter filter_;
  std::vector<View> views_;
  bool out_of_traces_ = false;
};

/// Keeps the conditions that depend on nothing but `symbols`.
Probe::Filter only_on(SymbolSet symbols);

}  // namespace pliant
