#include "support/tensors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "base/element.h"

namespace pliant::testing {

Tensor random_tensor(const Shape& shape, uint32_t seed, float scale) {
  Tensor tensor(DType::kF32, shape);
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, scale);
  for (float& value : tensor.values<float>()) value = normal(generator);
  return tensor;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  constexpr double kUnlike = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return kUnlike;
  double error = 0;
  double largest = std::numeric_limits<double>::min();
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double got = read_real(actual.type(), actual.data(), i);
    const double want = read_real(expected.type(), expected.data(), i);
    if (std::isfinite(got) && std::isfinite(want)) {
      error = std::max(error, std::abs(got - want));
      largest = std::max(largest, std::abs(want));
    } else if (got != want && !(std::isnan(got) && std::isnan(want))) {
      return kUnlike;
    }
  }
  return error / largest;
}

}  // namespace pliant::testing
