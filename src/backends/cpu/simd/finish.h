#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/tile.h"

// The commonest epilogues in one pass: out = activation(result + bias + residual) + residual.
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
  std::array<Plane, 2> before;
  Activation activation;
  Plane after;
  Plane out;
};

void finish_tile(const Finish& finish, const Tile& tile);

}  // namespace pliant::cpu
