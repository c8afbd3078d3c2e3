#pragma once

#include <span>

#include "interop/triton/loaded_model.h"
#include "interop/triton/transfer.h"

namespace pliant::triton {

/// One of a model's instances. Triton calls it from one thread at a time.
class Instance {
 public:
  Instance(TritonInstance* handle, LoadedModel& model);

  /// Answers and releases every request. One request's fault fails no other. If it throws, it has touched none.
  void execute(std::span<TritonRequest*> requests);

 private:
  struct Call;
  /// Calls that run as one.
  using Batch = std::vector<Call*>;

  std::vector<Batch> batches_of(std::vector<Call>& calls) const;
  void run(std::span<Call* const> batch) noexcept;
  void answer(Call& call, uint64_t compute_start, uint64_t compute_end) noexcept;

  TritonInstance* handle_;
  const LoadedModel& model_;
  Context context_;
  Transfer transfer_;
  uint64_t start_ns_ = 0;
};

}  // namespace pliant::triton
