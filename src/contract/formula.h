#pragma once

#include <functional>
#include <string>

#include "contract/signature.h"

// Dims as people read them.
namespace pliant {

using SymbolNames = std::function<std::string(int)>;

SymbolNames names_of(const Signature& signature);
/// Spells each symbol as its value, which turns a formula into a worked sum.
SymbolNames numbers_at(const Signature& signature, const Point& point);

/// Builds `roots` again from the bottom up. `change` sees each part as it was and as rebuilt, and returns what to use.
Dims rewrite(const Dims& roots, const std::function<Dim(Dim original, Dim rebuilt)>& change);

/// The same values, with exporters' idioms such as padding up to a multiple in their plain form.
Dims tidy(const Dims& formulas);

/// `dim` with each broadcast and choice replaced by the side that it takes at `point`.
Dim as_taken(Dim dim, const Point& point);

/// The same condition with the factors that are not zero cancelled from its equations.
Dim cancel_factors(Dim condition, const std::function<bool(Dim)>& is_nonzero);
/// "a * b = 196", "a is a multiple of 4", "a = b or b = 1".
std::string condition_text(Dim condition, const SymbolNames& names);

}  // namespace pliant
