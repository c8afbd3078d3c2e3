#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string_view>

namespace pliant::serve {

struct Tally {
  uint64_t count = 0;
  std::chrono::nanoseconds time{};

  void add(std::chrono::nanoseconds taken) {
    ++count;
    time += taken;
  }
};

/// Joining the inputs, running, and splitting the outputs.
struct ComputeTallies {
  Tally input;
  Tally infer;
  Tally output;
};

/// Turned away by the queue, failed in a run, or refused before either.
enum FailureReason : uint8_t { kRejected, kBackend, kOther };
constexpr std::array<std::string_view, 3> kFailureReasons{"REJECTED", "BACKEND", "OTHER"};

/// One model's counts since it was loaded, with Triton's meanings.
struct Statistics {
  std::chrono::system_clock::time_point last_inference;
  /// Rows and runs that succeeded.
  uint64_t inference_count = 0;
  uint64_t execution_count = 0;
  /// Requests in the queue now.
  uint64_t pending = 0;
  /// By request. Each is charged the whole of its batch's time.
  Tally success;
  Tally fail;
  Tally queue;
  ComputeTallies compute;
  std::array<uint64_t, kFailureReasons.size()> failures{};
  /// By run, under its number of rows.
  std::map<int64_t, ComputeTallies> batches;
};

}  // namespace pliant::serve
