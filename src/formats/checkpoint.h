#pragma once

#include <functional>
#include <map>
#include <string>

#include "formats/config.h"
#include "pliant/tensor.h"

namespace pliant {

/// A model's weights by name, from safetensors or from PyTorch's pickles, in one file or in shards.
struct Checkpoint {
  /// transformers' config.json. Empty for a lone file of weights.
  Config config;
  /// Without the names of wrappers, such as DataParallel's "module".
  Tensors weights;
  /// The plain data that was pickled beside the weights, such as the names of classes.
  Config extras;
  /// The small files that tasks need, by name.
  std::map<std::string, std::string> assets;
};

/// The settings of a checkpoint's image processor, among its assets. Empty if it has none.
Config image_processor_config(const std::map<std::string, std::string>& assets);

/// Whether a folder has weights under one of transformers' names, and the assets that it has. `folder` ends in a slash.
bool holds_weights(const std::string& folder);
std::map<std::string, std::string> read_assets(const std::string& folder);

/// Throws for a config.json that cannot be built. It runs before any weights are opened or downloaded.
using ConfigCheck = std::function<void(const Config&)>;

/// `path` is the checkpoint's folder, or its config.json, weights or index of shards. No code in a pickle is run.
Checkpoint open_checkpoint(const std::string& path, const ConfigCheck& check = nullptr);

/// Downloads what the hub's cache lacks of a checkpoint, and returns its folder there.
std::string fetch_checkpoint(const std::string& id, const ConfigCheck& check);

}  // namespace pliant
