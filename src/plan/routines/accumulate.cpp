#include <algorithm>
#include <cmath>

#include "plan/routines/host.h"

// Scan and Scatter: the algorithms that combine elements in a fixed order.
namespace pliant {
namespace {

/// Calls `action` with the function that does `op`. With no `op`, its second operand wins.
template <typename T, typename Action>
void with_combiner(std::optional<Op> op, Action action) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (!op) return action([](T, T b) { return b; });
  switch (*op) {
    case Op::kAdd: return action([](T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); });
    case Op::kMul: return action([](T a, T b) { return static_cast<T>(Wrapping(a) * Wrapping(b)); });
    case Op::kMin: return action([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    default: return action([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
  }
}

}  // namespace

void run_on_host(const Scan& scan, const HostCall& call) {
  const Tensor& x = call.operands[0];
  const int64_t length = x.shape().back();
  if (length == 0) return;
  with_number_type(x.type(), [&]<typename T>(T) {
    // A long sum in float32 would stop growing.
    using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
    const T* from = x.values<T>().data();
    T* to = call.results[0].values<T>().data();
    with_combiner<Total>(scan.combine, [&](auto combine) {
      call.for_each(row_count(x.shape()), [&](int64_t row) {
        Total total = to[row * length] = from[row * length];
        for (int64_t i = row * length + 1; i < (row + 1) * length; ++i) {
          total = combine(total, from[i]);
          to[i] = static_cast<T>(total);
        }
      });
    });
  });
}

void run_on_host(const Scatter& scatter, const HostCall& call) {
  const Tensor& base = call.operands[0];
  const int64_t width = base.shape()[1];
  if (base.count() == 0) return;
  with_number_type(base.type(), [&]<typename T>(T) {
    T* result = call.results[0].values<T>().data();
    const T* update = call.operands[2].values<T>().data();
    std::ranges::copy(base.values<T>(), result);
    with_combiner<T>(scatter.combine, [&](auto combine) {
      for (const int64_t position : call.operands[1].values<int64_t>()) {
        T* row = result + position * width;
        std::transform(row, row + width, update, row, combine);
        update += width;
      }
    });
  });
}

}  // namespace pliant
