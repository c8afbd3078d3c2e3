#pragma once

#include <map>

#include "interop/triton/host.h"
#include "runtime/backend.h"

namespace pliant::triton {

/// Moves tensors between Triton's buffers, which may be in pieces or on a GPU, and host memory.
class Transfer {
 public:
  /// They may point into the request, and then last only until it is released.
  Tensors read_inputs(TritonRequest* request);
  /// Those that the request asks for. A scalar becomes a list of one.
  void write_outputs(TritonRequest* request, const Tensors& outputs, TritonResponse* response);

 private:
  /// Where one of Triton's buffers is.
  struct Place {
    MemoryType memory = MemoryType::kCpu;
    int64_t device = 0;
  };

  std::pair<std::string, Tensor> read_input(TritonInput* input);
  void copy(void* to, const void* from, size_t bytes, Place place);

  std::map<int64_t, std::shared_ptr<Backend>> gpus_;
};

}  // namespace pliant::triton
