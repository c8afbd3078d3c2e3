#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "backends/cpu/tile.h"

// The commonest epilogues in one pass: out = activation(result * scale + bias + residual) + residual.
namespace pliant::cpu {

enum class ActivationKind : uint8_t { kIdentity, kClamp, kLeaky, kGelu, kGeluTanh, kSilu, kHardSwish };

struct Activation {
  ActivationKind kind = ActivationKind::kIdentity;
  /// kClamp's bounds.
  float low = 0;
  float high = 0;
  /// kLeaky's factor below 0.
  float slope = 0;
};

/// Element (row, column) is at data[row * stride + column]. A bias has a stride of 0.
struct Plane {
  float* data = nullptr;
  int64_t stride = 0;

  float* at(int64_t row, int64_t column) const { return data + row * stride + column; }
};

/// Any plane but `out` may be null.
struct Finish {
  Plane scale;
  std::array<Plane, 2> before;
  Activation activation;
  Plane after;
  Plane out;

  /// Calls `action` on each plane that is as large as the output.
  template <typename Action>
  void for_each_full_plane(const Action& action) const {
    for (const Plane* plane : {&scale, &before[0], &before[1], &after, &out}) {
      if (plane->stride != 0) action(*plane);
    }
  }
};

void finish_tile(const Finish& finish, const Tile& tile);

}  // namespace pliant::cpu
