#pragma once

#include <optional>

#include "plan/plan.h"

namespace pliant {

/// What `load` reads, written as the expression of `producer`, a Map with a plain store. `row` is the reader's index
/// along which the producer's reductions run. Nothing if the load cannot take that expression.
std::optional<Expr> inlined(const Plan& plan, const Step& producer, const Expr& load, Dim row = 0);

}  // namespace pliant
