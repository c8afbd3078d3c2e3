#include "shape/index_map.h"

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "shape/terms.h"

namespace pliant {
namespace {

bool is_digit(Dim dim) { return dim.has_index() && (dim.kind() == DimKind::kFloorDiv || dim.kind() == DimKind::kMod); }

size_t count_digits(Dim position) {
  size_t count = 0;
  for (const Monomial& term : terms_of(position))
    count += std::count_if(term.factors.begin(), term.factors.end(), is_digit);
  return count;
}

struct Cut {
  size_t axis;
  Dim size;
};

/// Looks for a division of an index, or of a mixed-radix number in which the divisor falls inside one index.
std::optional<Cut> find_cut(Dim dim, const Refinement& space, RefineOptions options, std::unordered_set<Dim>& seen) {
  if (!dim.has_index() || dim.kind() == DimKind::kIndex || !seen.insert(dim).second) return std::nullopt;
  for (const Dim operand : dim.operands()) {
    if (const auto cut = find_cut(operand, space, options, seen)) return cut;
  }
  if (!is_digit(dim) || dim.operands()[1].has_index()) return std::nullopt;
  for (Monomial term : terms_of(dim.operands()[0])) {
    if (term.factors.empty() || term.factors[0].kind() != DimKind::kIndex) continue;
    const auto axis = static_cast<size_t>(term.factors[0].id());
    term.factors.erase(term.factors.begin());
    Dim size;
    Dim count;
    if (((options.axes >> space.origin[axis]) & 1U) == 0 || to_dim(term).has_index() ||
        !divide_exactly(dim.operands()[1], to_dim(term), size) || size == 1 || size.bounds().low < 0 ||
        less_equal(space.shape[axis], size) == 1) {
      continue;
    }
    if (divide_exactly(space.shape[axis], size, count) || (options.round_up && size.is_constant()))
      return Cut{axis, size};
  }
  return std::nullopt;
}

}  // namespace

// Writing a remainder as x - d * (x / d) lets the sum cancel by itself.
Dim join_digits(Dim position) {
  for (const Monomial& term : terms_of(position)) {
    for (size_t i = 0; i < term.factors.size(); ++i) {
      const Dim low = term.factors[i];
      if (low.kind() != DimKind::kMod || !low.has_index()) continue;
      Monomial stride = term;
      stride.factors.erase(stride.factors.begin() + static_cast<ptrdiff_t>(i));
      const Dim number = low.operands()[0];
      const Dim base = low.operands()[1];
      const Dim high = floor_div(number, base);
      // The digit above is either the whole quotient, or a remainder of it: then the two make one wider digit.
      Dim joined = position + to_dim(stride) * (number - base * high - low);
      for (const Monomial& other : terms_of(position)) {
        for (const Dim above : other.factors) {
          if (above.kind() != DimKind::kMod || above.operands()[0] != high || above.operands()[1].bounds().low < 0 ||
              base.bounds().low < 0 || to_dim(other) != to_dim(stride) * base * above) {
            continue;
          }
          joined = position + to_dim(stride) * (mod(number, base * above.operands()[1]) - base * above - low);
        }
      }
      if (count_digits(joined) < count_digits(position)) return join_digits(joined);
    }
  }
  return position;
}

Substitution Substitution::of_indices(Dims indices) {
  Substitution result;
  result.indices_ = std::move(indices);
  return result;
}

Dim Substitution::operator()(Dim dim) {
  if (dim.is_constant()) return dim;
  if (const auto found = done_.find(dim); found != done_.end()) return found->second;
  if (indices_ && !dim.has_index()) return dim;
  if (indices_ && dim.kind() == DimKind::kIndex) {
    if (static_cast<size_t>(dim.id()) >= indices_->size()) fail_internal("nothing replaces {}", to_string(dim));
    return (*indices_)[static_cast<size_t>(dim.id())];
  }
  Dims operands;
  for (const Dim operand : dim.operands()) operands.push_back((*this)(operand));
  Dim result = with_operands(dim, operands);
  if (result.kind() == DimKind::kSum && result.has_index()) result = join_digits(result);
  done_.emplace(dim, result);
  return result;
}

Dims Substitution::operator()(const Dims& dims) {
  Dims result;
  result.reserve(dims.size());
  for (const Dim dim : dims) result.push_back((*this)(dim));
  return result;
}

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Dim ravel(const Dims& indices, const Dims& shape) {
  const Dims strides = dense_strides(shape);
  Dims terms;
  for (size_t axis = 0; axis < shape.size(); ++axis) terms.push_back(indices[axis] * strides[axis]);
  return join_digits(sum_of(terms));
}

Dims unravel(Dim position, const Dims& shape) {
  Dims indices(shape.size(), 0);
  const auto outermost =
      static_cast<size_t>(std::find_if(shape.begin(), shape.end(), [](Dim size) { return size != 1; }) - shape.begin());
  for (size_t axis = shape.size(); axis-- > outermost;) {
    indices[axis] = axis == outermost ? position : mod(position, shape[axis]);
    position = floor_div(position, shape[axis]);
  }
  return indices;
}

Dims reshape_indices(const Dims& indices, const Dims& to, const Dims& from) {
  // Axes are matched in groups with equal products, from both ends, so that an axis which the reshape leaves alone
  // keeps its index even where the simplifier cannot tell that the rest is equal.
  Dims result(from.size(), 0);
  size_t to_begin = 0;
  size_t from_begin = 0;
  size_t to_end = to.size();
  size_t from_end = from.size();
  const auto part = [](const Dims& dims, size_t begin, size_t end) {
    return Dims(dims.begin() + static_cast<ptrdiff_t>(begin), dims.begin() + static_cast<ptrdiff_t>(end));
  };
  const auto map_group = [&](size_t to_first, size_t to_last, size_t from_first, size_t from_last) {
    const Dim position = ravel(part(indices, to_first, to_last), part(to, to_first, to_last));
    const Dims group = unravel(position, part(from, from_first, from_last));
    std::copy(group.begin(), group.end(), result.begin() + static_cast<ptrdiff_t>(from_first));
  };
  const auto take_group = [&](bool leading) {
    for (size_t t = 1; t <= to_end - to_begin; ++t) {
      for (size_t f = 1; f <= from_end - from_begin; ++f) {
        const size_t to_first = leading ? to_begin : to_end - t;
        const size_t from_first = leading ? from_begin : from_end - f;
        if (product(std::span(to).subspan(to_first, t)) != product(std::span(from).subspan(from_first, f))) continue;
        map_group(to_first, to_first + t, from_first, from_first + f);
        (leading ? to_begin : to_end) = leading ? to_begin + t : to_first;
        (leading ? from_begin : from_end) = leading ? from_begin + f : from_first;
        return true;
      }
    }
    return false;
  };
  while (take_group(false) || take_group(true)) {
  }
  map_group(to_begin, to_end, from_begin, from_end);
  return result;
}

std::optional<Dim> stride_along(Dim position, size_t axis) {
  Dims strides;
  for (Monomial term : terms_of(position)) {
    const auto moving =
        std::find_if(term.factors.begin(), term.factors.end(), [&](Dim f) { return f.uses_axis(axis); });
    if (moving == term.factors.end()) continue;
    if (moving->kind() != DimKind::kIndex) return std::nullopt;
    term.factors.erase(moving);
    strides.push_back(to_dim(term));
    if (strides.back().has_index()) return std::nullopt;
  }
  return sum_of(strides);
}

std::optional<Affine> as_affine(Dim position, size_t rank) {
  Affine affine{Substitution::of_indices(Dims(rank, 0))(position), {}};
  for (size_t axis = 0; axis < rank; ++axis) {
    const std::optional<Dim> stride = stride_along(position, axis);
    if (!stride) return std::nullopt;
    affine.strides.push_back(*stride);
  }
  return affine;
}

Refinement refine(DimPool& pool, const Dims& shape, const Dims& positions, RefineOptions options) {
  Refinement space{shape, pool.indices(shape), {}, 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) space.origin.push_back(axis);
  // Indices past the end of `shape` are nobody's business here.
  Dims known = space.old_indices;
  known.resize(2 * kLargestRank, 0);
  Dims current = Substitution::of_indices(std::move(known))(positions);
  while (space.shape.size() < kLargestRank) {
    std::optional<Cut> cut;
    std::unordered_set<Dim> seen;
    for (size_t i = 0; i < current.size() && !cut; ++i) cut = find_cut(current[i], space, options, seen);
    if (!cut) break;

    const auto at = static_cast<ptrdiff_t>(cut->axis);
    const Dim whole = space.shape[cut->axis];
    Dim count;
    const bool exact = divide_exactly(whole, cut->size, count);
    space.shape[cut->axis] = cut->size;
    space.shape.insert(space.shape.begin() + at, exact ? count : ceil_div(whole, cut->size));
    space.origin.insert(space.origin.begin() + at, space.origin[cut->axis]);

    Dims joined = pool.indices(space.shape);
    const Dim index = joined[cut->axis] * cut->size + joined[cut->axis + 1];
    joined.erase(joined.begin() + at);
    joined[cut->axis] = index;
    Substitution substitute = Substitution::of_indices(std::move(joined));
    current = substitute(current);
    space.old_indices = substitute(space.old_indices);
    space.inside = both(substitute(space.inside), exact ? Dim(1) : less(index, whole));
  }
  return space;
}

}  // namespace pliant
