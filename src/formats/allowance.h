#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "base/fail.h"

namespace pliant {

/// Bounds a reader's work. Where a file can refer to one of its parts many times, its own size is no bound.
class Allowance {
 public:
  Allowance(uint64_t most, std::string refusal) : left_(most), refusal_(std::move(refusal)) {}

  /// Call it before the work. Throws the refusal once too much has been asked for.
  void spend(uint64_t amount) {
    if (amount > left_) fail("{}", refusal_);
    left_ -= amount;
  }

 private:
  uint64_t left_;
  std::string refusal_;
};

}  // namespace pliant
