#pragma once

#include <string>
#include <vector>

#include "pliant/engine.h"
#include "serve/batching/batcher.h"

namespace pliant::serve {

/// What holds for every model whose config does not say otherwise.
struct ServingSettings {
  /// All but its device.
  EngineOptions engine;
  /// If there are any, they overrule those of a config.
  std::vector<std::string> devices;
  /// On each device.
  int instances = 1;
  /// Its `max_bytes` limits one request too: inputs, outputs and working memory.
  BatchPolicy batching;
};

}  // namespace pliant::serve
