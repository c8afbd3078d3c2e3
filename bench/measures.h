#pragma once

#include <string>
#include <vector>

#include "pliant/engine.h"

namespace pliant {

/// The milliseconds of one call at each size, on the host's clock. The .npz file holds `sizes` [n, 2] and `pixels`.
std::vector<double> stream(const Engine& engine, const Model& model, const std::string& request_path);

/// As JSON: what the weights and the arena take on the device, and the least that each could take.
std::string memory_report(const Model& model, const EngineOptions& options, const Shapes& shapes);

}  // namespace pliant
