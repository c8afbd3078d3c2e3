#pragma once

#include "contract/rules.h"

namespace pliant {

/// The symbols that count rows which never mix: joining calls along them, with all else the same, joins the outputs.
/// It errs on the safe side, and gives none for a graph with an operator that it cannot follow.
SymbolSet batch_symbols(const Variants& variants, const Rules& rules);

}  // namespace pliant
