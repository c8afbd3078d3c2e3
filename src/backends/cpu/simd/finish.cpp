#include "backends/cpu/simd/finish.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/finish.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

template <ActivationKind kKind>
HWY_INLINE Vector activate(Vector x, const Activation& activation) {
  switch (kKind) {
    case ActivationKind::kClamp: return at_most(at_least(x, activation.low), activation.high);
    case ActivationKind::kLeaky: return hn::IfThenElse(x < zeros(), x * splat(activation.slope), x);
    case ActivationKind::kGelu: return gelu(x);
    case ActivationKind::kGeluTanh: return gelu_tanh(x);
    case ActivationKind::kSilu: return silu(x);
    case ActivationKind::kHardSwish: return x * at_most(at_least(hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)), 0), 1);
    default: return x;
  }
}

/// Both are copies, which the compiler knows that no store can change.
template <ActivationKind kKind>
void finish_rows(const Finish finish, const Tile tile) {  // NOLINT(performance-unnecessary-value-param)
  const int64_t whole = tile.columns / kLanes * kLanes;
  for (int64_t r = 0; r < tile.rows; ++r) {
    const int64_t row = tile.row_number(r);
    const float* results = tile.results + r * tile.results_stride;
    const auto value = [&](int64_t k, const auto& read) HWY_ATTR {
      Vector x = read(results + k);
      if (finish.scale.data != nullptr) x *= read(finish.scale.at(row, tile.first_column + k));
      PLIANT_UNROLL for (int p = 0; p < 2; ++p) {
        if (finish.before[p].data != nullptr) x += read(finish.before[p].at(row, tile.first_column + k));
      }
      x = activate<kKind>(x, finish.activation);
      return finish.after.data != nullptr ? x + read(finish.after.at(row, tile.first_column + k)) : x;
    };
    float* out = finish.out.at(row, tile.first_column);
    for (int64_t k = 0; k < whole; k += kLanes)
      store(value(k, [](const float* from) HWY_ATTR { return load(from); }), out + k);
    if (const int64_t rest = tile.columns - whole; rest > 0) {
      store_first(value(whole, [&](const float* from) HWY_ATTR { return load_first(from, rest); }), out + whole, rest);
    }
  }
}

}  // namespace

void finish_tile(const Finish& finish, const Tile& tile) {
  switch (finish.activation.kind) {
    case ActivationKind::kIdentity: return finish_rows<ActivationKind::kIdentity>(finish, tile);
    case ActivationKind::kClamp: return finish_rows<ActivationKind::kClamp>(finish, tile);
    case ActivationKind::kLeaky: return finish_rows<ActivationKind::kLeaky>(finish, tile);
    case ActivationKind::kGelu: return finish_rows<ActivationKind::kGelu>(finish, tile);
    case ActivationKind::kGeluTanh: return finish_rows<ActivationKind::kGeluTanh>(finish, tile);
    case ActivationKind::kSilu: return finish_rows<ActivationKind::kSilu>(finish, tile);
    case ActivationKind::kHardSwish: return finish_rows<ActivationKind::kHardSwish>(finish, tile);
  }
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(finish_tile);

void finish_tile(const Finish& finish, const Tile& tile) { HWY_DYNAMIC_DISPATCH(finish_tile)(finish, tile); }

}  // namespace pliant::cpu
#endif
