#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace pliant::hub {

/// A download's progress on standard error: a bar on a terminal, a line for each quarter elsewhere.
/// Files that arrive at once show nothing.
class Progress {
 public:
  Progress(std::string label, uint64_t total, bool enabled);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  void draw_bar(uint64_t done);

  std::string label_;
  uint64_t total_;
  bool enabled_;
  bool terminal_;
  int quarters_shown_ = -1;
  bool bar_drawn_ = false;
  uint64_t first_done_ = 0;
  Clock::time_point first_drawn_;
  Clock::time_point last_drawn_;
};

}  // namespace pliant::hub
