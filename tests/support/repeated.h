#pragma once

#include <string>

namespace pliant::testing {

inline std::string repeated(const std::string& bytes, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += bytes;
  return all;
}

}  // namespace pliant::testing
