#pragma once

#include "cli/json.h"
#include "pliant/engine.h"

namespace pliant::cli {

/// The steps end to end, in Chrome's trace format, which Perfetto opens. `track` names their row.
Json trace_of(const std::vector<StepTime>& steps, const std::string& model, const std::string& track);

}  // namespace pliant::cli
