#pragma once

#include <string>
#include <string_view>

#include "serve/service.h"

namespace pliant::serve {

/// Answers any method of GRPCInferenceService but the two that infer. It may block. Throws a 501 for an unknown one.
std::string call_method(Service& service, std::string_view method, std::string_view request);

}  // namespace pliant::serve
