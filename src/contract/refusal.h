#pragma once

#include <vector>

#include "contract/variants.h"

namespace pliant {

/// Says why `point` is refused and what would work. `problems` are those that the declared shapes already gave.
Verdict refuse(const Variants& variants, const Point& point, std::vector<Problem> problems);

/// What follows a broken condition's demand: ", and they are 30 and 29".
std::string finding_text(Rule rule, const std::vector<std::string>& sizes);

}  // namespace pliant
