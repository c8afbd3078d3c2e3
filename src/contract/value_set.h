#pragma once

#include <optional>
#include <string>

#include "contract/probe.h"
#include "contract/rules.h"

namespace pliant {

/// The whole numbers that one element of an input may hold. Unlike a size, it may be 0 or negative.
class ValueSet {
 public:
  /// `positive` has those from 1 up. The rest are judged by `filter`, while the other symbols stay at `point`.
  ValueSet(const Variants& variants, Probe::Filter filter, Point point, int symbol, ValidSet positive);

  std::optional<int64_t> below(int64_t value) const;
  std::optional<int64_t> above(int64_t value) const;
  /// 0, 1, or 2 for any more.
  int rough_count() const;
  bool has_same_values(const ValueSet& other) const;

  /// To follow "must be": "-2 to 1".
  std::string words() const;
  /// " (checked from -47 to 49)"
  std::string checked_words() const;

 private:
  bool contains(int64_t value) const { return value >= 1 ? positive_.contains(value) : rest_.contains(1 - value); }

  ValidSet positive_;
  /// The size s stands for the value 1 - s.
  ValidSet rest_;
  bool is_real_;
};

/// How far down the values of an input of this type are searched.
int64_t smallest_value(DType type);

/// What a size or a value "must be", whatever the others are.
std::string own_rule(const Variants& variants, const Rules& rules, int symbol);

}  // namespace pliant
