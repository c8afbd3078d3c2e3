#pragma once

#include <optional>

#include "backends/cpu/kernel.h"
#include "backends/cpu/map/layout.h"
#include "backends/cpu/simd/finish.h"

namespace pliant::cpu {

/// An epilogue of the form that `finish_tile` runs, before addresses are known.
struct CommonEpilogue {
  struct Place {
    BufferId buffer = -1;
    int64_t offset = 0;
    int64_t stride = 0;
  };

  Place scale;
  std::array<Place, 2> before;
  Activation activation;
  Place after;
  Place out;

  Finish in(const Frame& frame) const;
};

std::optional<CommonEpilogue> as_common_epilogue(const Layout& layout);

}  // namespace pliant::cpu
