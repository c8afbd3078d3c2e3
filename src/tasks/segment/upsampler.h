#pragma once

#include <span>
#include <vector>

#include "pliant/engine.h"
#include "tasks/segment/mask_tracer.h"

namespace pliant {

/// MaskTracer's work as a graph, for logits that are on a GPU. One bit for each pixel comes back.
class Upsampler {
 public:
  Upsampler(const std::string& device, int64_t logits_side);

  /// The masks of the `chosen` planes of `logits`, which are [planes, side, side].
  std::vector<Mask> trace(const MaskTracer& tracer, const Tensor& logits, std::span<const int64_t> chosen,
                          float threshold) const;

 private:
  int64_t logits_side_;
  Engine engine_;
};

}  // namespace pliant
