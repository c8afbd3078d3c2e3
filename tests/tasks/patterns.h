#pragma once

#include "pliant/picture.h"

namespace pliant::testing {

inline Picture pattern(int width, int height) {
  Picture picture(width, height);
  uint32_t index = 0;
  for (uint8_t& byte : picture.bytes()) {
    byte = static_cast<uint8_t>(index * index % 251);
    ++index;
  }
  return picture;
}

inline uint32_t fingerprint(std::span<const uint8_t> bytes) {
  uint32_t hash = 0;
  for (const uint8_t byte : bytes) hash = hash * 31 + byte;
  return hash;
}

}  // namespace pliant::testing
