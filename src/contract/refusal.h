#pragma once

#include <vector>

#include "contract/variants.h"

namespace pliant {

/// Says why `point` is refused and what would work. `problems` are those that the declared shapes already gave.
Verdict refuse(const Variants& variants, const Point& point, std::vector<Problem> problems);

}  // namespace pliant
