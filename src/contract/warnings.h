#pragma once

#include <string>
#include <vector>

#include "contract/signature.h"

namespace pliant {

/// Reasons to think that an accepted point is a mistake.
std::vector<std::string> warnings_at(const Signature& signature, const Trace& trace, const Point& point);

/// The places where some accepted shapes run but give nonsense.
std::vector<std::string> standing_warnings(const Signature& signature, const Trace& trace);

}  // namespace pliant
