#include "passes/inverse.h"

#include <algorithm>

namespace pliant {

std::optional<Inverse> Inverse::of(DimPool& pool, const Dims& shape, Dim position, Dim count) {
  Inverse inverse;
  inverse.space_ = refine(pool, shape, {position}, {.round_up = true});
  const Dims& extents = inverse.space_.shape;
  const std::optional<Affine> affine =
      as_affine(Substitution::of_indices(inverse.space_.old_indices)(position), extents.size());
  if (!affine || affine->base != 0) return std::nullopt;

  std::vector<size_t> waiting;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1) waiting.push_back(axis);
  }
  Dim covered = 1;
  while (!waiting.empty()) {
    const auto next =
        std::find_if(waiting.begin(), waiting.end(), [&](size_t axis) { return affine->strides[axis] == covered; });
    if (next == waiting.end()) return std::nullopt;
    covered = covered * extents[*next];
    inverse.digits_.insert(inverse.digits_.begin(), *next);
    waiting.erase(next);
  }
  return covered == count ? std::optional(inverse) : std::nullopt;
}

Inverse::Reader Inverse::reader_of(Dim position) const {
  Dims radices;
  for (const size_t axis : digits_) radices.push_back(space_.shape[axis]);
  const Dims digits = unravel(position, radices);
  Dims fine(space_.shape.size(), 0);
  for (size_t k = 0; k < digits.size(); ++k) fine[digits_[k]] = digits[k];
  Substitution substitute = Substitution::of_indices(std::move(fine));
  return {substitute(space_.old_indices), substitute(space_.inside)};
}

}  // namespace pliant
