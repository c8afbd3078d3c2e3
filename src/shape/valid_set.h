#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shape/periodicity.h"

namespace pliant {

/// How far sizes are tried where nothing is proved, and where a proof needs it.
constexpr int64_t kCheckedSizes = 8192;
constexpr int64_t kMostSizesForProof = 1 << 18;

/// The sizes, from 1 up, that one axis may have.
class ValidSet {
 public:
  /// Every size.
  ValidSet() = default;
  /// `answers[i]` says whether the size i + 1 is valid. With a `proof` that they cover, they tell every size.
  ValidSet(std::vector<bool> answers, std::optional<Periodicity> proof);

  /// Absent if the set is proved for all sizes. Beyond this bound, the methods go by the pattern seen below it.
  std::optional<int64_t> checked_up_to() const { return checked_up_to_; }

  bool contains(int64_t size) const;
  std::optional<int64_t> at_or_below(int64_t size) const;
  std::optional<int64_t> at_or_above(int64_t size) const;
  /// The one valid size, if there is just one.
  std::optional<int64_t> only() const;
  bool is_everything() const { return head_.empty() && cycle_.size() == 1 && cycle_[0]; }
  /// The distance at which large sizes repeat their answers.
  int64_t period() const { return static_cast<int64_t>(cycle_.size()); }
  bool has_same_sizes(const ValidSet& other) const { return head_ == other.head_ && cycle_ == other.cycle_; }

  /// The sizes of this set at which `condition` holds, where `symbol` takes them and the others stay at `point`.
  ValidSet where(Dim condition, int symbol, std::vector<int64_t> point) const;

  /// To follow "must be": "a multiple of 32, or up to 7 below one".
  std::string words() const;

 private:
  std::string pattern_words(std::optional<int64_t> largest) const;

  /// The answers for the sizes from 1 to where the cycle begins.
  std::vector<bool> head_;
  /// The answers after that, by the size's remainder.
  std::vector<bool> cycle_{true};
  std::optional<int64_t> checked_up_to_;
};

}  // namespace pliant
