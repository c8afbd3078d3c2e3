#pragma once

#include <chrono>

namespace pliant {

/// While one lives, long work on its thread calls `check` about ten times a second. To stop the work, `check` throws.
/// Its exception must not be an Error, so that nothing takes it for a failure to recover from.
class InterruptScope {
 public:
  explicit InterruptScope(void (*check)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend void allow_interrupt();

  void (*check_)();
  InterruptScope* outer_;
  std::chrono::steady_clock::time_point next_check_;
};

/// Marks a place where work may stop and leave everything fit for another call.
void allow_interrupt();

}  // namespace pliant
