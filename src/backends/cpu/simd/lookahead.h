#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pliant::cpu {

/// Memory that a task will want after its present arithmetic. The kernel asks for a few lines of it at each turn, so
/// that the multipliers and the memory work at the same time and not by turns.
class Lookahead {
 public:
  /// It is only advice: regions past the first few are ignored, and any address will do.
  void add(const float* data, int64_t rows, int64_t columns, int64_t stride) {
    if (count_ == regions_.size() || rows <= 0 || columns <= 0) return;
    const bool is_dense = stride == columns;
    const int64_t lines = ((is_dense ? rows * columns : columns) + kLineFloats - 1) / kLineFloats;
    regions_[count_++] = {data, is_dense ? 1 : rows, lines, stride};
    lines_ += is_dense ? lines : rows * lines;
  }

  void spread_over(int64_t turns) {
    // More at once would only wait for the cache's few slots for misses.
    constexpr int64_t kMostLines = 40;
    lines_a_turn_ = lines_ / turns < kMostLines ? lines_ / turns + 1 : kMostLines;
  }

  void take_turn() {
    for (int64_t left = lines_a_turn_; left > 0 && current_ < count_;) {
      Region& region = regions_[current_];
      const int64_t end = line_ + left < region.lines ? line_ + left : region.lines;
      for (int64_t line = line_; line < end; ++line) __builtin_prefetch(region.data + line * kLineFloats, 0, 2);
      left -= end - line_;
      line_ = end;
      if (end < region.lines) break;
      line_ = 0;
      region.data += region.stride;
      if (--region.rows == 0) ++current_;
    }
  }

 private:
  static constexpr int64_t kLineFloats = 16;

  struct Region {
    const float* data;
    int64_t rows;
    int64_t lines;
    int64_t stride;
  };

  std::array<Region, 48> regions_;
  size_t count_ = 0;
  size_t current_ = 0;
  int64_t line_ = 0;
  int64_t lines_ = 0;
  int64_t lines_a_turn_ = 0;
};

}  // namespace pliant::cpu
