#pragma once

namespace pliant::cuda::attention_sizes {

template <typename T>
constexpr T ceil_div(T a, long b) {
  return static_cast<T>((a + b - 1) / b);
}

template <typename T>
constexpr T round_up(T a, long b) {
  return static_cast<T>(ceil_div(a, b) * b);
}

}  // namespace pliant::cuda::attention_sizes
