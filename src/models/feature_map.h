#pragma once

#include <cstdint>
#include <string>

namespace pliant {

/// A value of [batch, channels, rows, columns] in a convolutional network.
struct FeatureMap {
  std::string value;
  int64_t channels = 0;
  /// The input's pixels from one cell to the next.
  int64_t stride = 1;
};

}  // namespace pliant
