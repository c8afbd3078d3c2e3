#pragma once

#include <optional>
#include <vector>

#include "plan/expr.h"

namespace pliant {

/// scale * the primitive's result + the sum of terms that do not use it.
struct Linear {
  double scale = 0;
  std::vector<Expr> terms;

  Expr sum_of_terms() const;
};

std::optional<Linear> as_linear(const Expr& value);

}  // namespace pliant
