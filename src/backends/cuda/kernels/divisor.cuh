// A divisor as the kernels take it. The host includes this file too.
#pragma once

namespace common {

// Divides numbers below 2^31 with one multiplication.
struct Divisor {
  int value;
  unsigned multiplier;
  int shift;
};

}  // namespace common
