#pragma once

#include <vector>

#include "serve/models/config.h"
#include "serve/models/settings.h"

namespace pliant::serve {

/// Instances on one device share an engine, and so its weights.
struct Placement {
  Engine engine;
  int instances = 1;
};

/// Compiles a graph for each device that the config or the settings name.
std::vector<Placement> place(const Model& model, const EngineOptions& options, const ModelConfig& config,
                             const ServingSettings& settings);

/// How a config would say where they are.
std::vector<InstanceGroup> instance_groups_of(const std::vector<Placement>& placements);

}  // namespace pliant::serve
