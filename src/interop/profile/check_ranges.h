#pragma once

#include "interop/profile/range_fitter.h"
#include "interop/report.h"

namespace pliant::interop {

/// Holds profiles to TensorRT's own rules and then to the graph's.
Report check_profiles(const Contract& contract, const Profiles& profiles);

/// The profile that a tool needs for `box`. It leaves out the inputs that have nothing to vary, where it may.
Profile profile_of(const RangeFitter& fitter, Syntax syntax, const Box& box);
/// Why no profile can work with a file whose axes are misnamed.
Problem misnamed_problem(const RangeFitter& fitter);
/// The sizes inside a valid box that the graph refuses, and what else its user should know.
std::vector<std::string> box_warnings(const RangeFitter& fitter, const Box& box);

}  // namespace pliant::interop
