#include "base/interrupt.h"

#include <utility>

namespace pliant {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kInterval{100};

thread_local InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(void (*check)())
    : check_(check), outer_(std::exchange(innermost, this)), next_check_(Clock::now() + kInterval) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void allow_interrupt() {
  InterruptScope* scope = innermost;
  if (scope == nullptr || Clock::now() < scope->next_check_) return;
  scope->check_();
  scope->next_check_ = Clock::now() + kInterval;
}

}  // namespace pliant
