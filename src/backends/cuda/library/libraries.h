#pragma once

#include <memory>
#include <string>

#include "backends/cuda/device/driver.h"

namespace pliant::cuda {

/// One context's handles of NVIDIA's libraries, each made on first use.
class Libraries {
 public:
  void use_stream(CUstream stream) { stream_ = stream; }
  CUstream stream() const { return stream_; }

  std::shared_ptr<void> cublas;
  std::shared_ptr<void> cudnn;

 private:
  CUstream stream_ = nullptr;
};

/// These open the library, and throw an Error if it is missing.
std::string cublas_version();
std::string cudnn_version();

}  // namespace pliant::cuda
