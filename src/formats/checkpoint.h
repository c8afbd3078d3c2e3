#pragma once

#include <functional>
#include <map>
#include <string>

#include "formats/config.h"
#include "pliant/tensor.h"

namespace pliant {

/// A model as transformers saves it: config.json beside safetensors weights, in one file or in shards.
struct Checkpoint {
  Config config;
  Tensors weights;
  /// The small files that tasks need, by name.
  std::map<std::string, std::string> assets;
};

/// The settings of a checkpoint's image processor, among its assets. Empty if it has none.
Config image_processor_config(const std::map<std::string, std::string>& assets);

/// Throws for a configuration that cannot be built. It runs before any weights are opened or downloaded.
using ConfigCheck = std::function<void(const Config&)>;

/// `path` is the checkpoint's folder, or its config.json, weights or index of shards.
Checkpoint open_checkpoint(const std::string& path, const ConfigCheck& check);

/// Downloads what the hub's cache lacks of a checkpoint, and returns its folder there.
std::string fetch_checkpoint(const std::string& id, const ConfigCheck& check);

}  // namespace pliant
