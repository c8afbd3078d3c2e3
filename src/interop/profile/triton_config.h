#pragma once

#include <string>
#include <string_view>

#include "interop/profile/range_fitter.h"
#include "interop/report.h"

// Triton's config.pbtxt.
namespace pliant::interop {

/// "FP32", as a request spells it. A config puts TYPE_ before it.
std::string_view triton_type_name(DType type);

bool is_triton_config(std::string_view text);

/// The corrected config is the given text with only its faults changed.
Report check_triton_config(const Contract& contract, std::string_view text);

/// A config for the ONNX Runtime back end. An axis is fixed in it where `box` gives it one size.
std::string write_triton_config(const Contract& contract, const RangeFitter& fitter, const Box& box);

}  // namespace pliant::interop
