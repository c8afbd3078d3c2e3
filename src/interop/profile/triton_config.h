#pragma once

#include <string>
#include <string_view>

#include "interop/report.h"
#include "pliant/contract.h"

// Checks Triton's config.pbtxt against a model.
namespace pliant::interop {

bool is_triton_config(std::string_view text);

/// The corrected config is the given text with only its faults changed.
Report check_triton_config(const Contract& contract, std::string_view text);

}  // namespace pliant::interop
