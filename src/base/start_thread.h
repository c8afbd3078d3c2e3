#pragma once

#include <system_error>
#include <thread>
#include <utility>

#include "base/fail.h"

namespace pliant {

/// As std::jthread's constructor, with an Error that says what a refusal means.
template <typename Work>
std::jthread start_thread(Work&& work) {
  try {
    return std::jthread(std::forward<Work>(work));
  } catch (const std::system_error&) {
    fail_device("cannot start a thread: the process is at its limit on memory or on threads");
  }
}

}  // namespace pliant
