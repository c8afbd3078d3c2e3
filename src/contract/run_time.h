#pragma once

#include <string>
#include <vector>

#include "contract/formula.h"

namespace pliant {

/// What the `index`-th size that only a run can tell is called: "n1", "n2"...
std::string run_time_name(size_t index);

/// A line for each size that only a run can tell, and for each condition on those.
std::vector<std::string> runtime_checks(const Signature& signature, const Trace& trace, const Point* point = nullptr);

/// The verdict on a call that broke a condition of a later stage, whose symbols are at `point`.
Verdict refuse_at_run(const Condition& broken, const Point& point);
Verdict refuse_at_run(const Node& node, const std::string& demand);

}  // namespace pliant
