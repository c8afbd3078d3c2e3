#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contract/signature.h"

namespace pliant {

/// Reasons to think that an accepted point is a mistake.
std::vector<std::string> warnings_at(const Signature& signature, const Trace& trace, const Point& point);

/// The places where some accepted shapes run but give nonsense.
std::vector<std::string> standing_warnings(const Signature& signature, const Trace& trace);

/// If `node` is a reshape whose -1 can mix pixels with the batch, the condition under which it does not.
std::optional<Dim> keeps_the_batch(const Signature& signature, const Trace& trace, const Node* node);

}  // namespace pliant
