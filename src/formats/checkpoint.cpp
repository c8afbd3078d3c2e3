#include "formats/checkpoint.h"

#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "formats/hub/repository.h"
#include "formats/safetensors.h"

namespace pliant {
namespace {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
constexpr const char* kPreprocessorFile = "preprocessor_config.json";
/// transformers 5 saves the image processor's settings inside this one.
constexpr const char* kProcessorFile = "processor_config.json";
constexpr const char* kAssetFiles[] = {kPreprocessorFile, kProcessorFile};

std::set<std::string> shard_names(const std::string& index) {
  std::set<std::string> names;
  for (const auto& [weight, name] : Config::read(index).texts("weight_map")) {
    if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos || !name.ends_with(".safetensors")) {
      fail("{} puts '{}' in '{}', which is not a safetensors file in the checkpoint's folder", index, weight, name);
    }
    names.insert(name);
  }
  if (names.empty()) fail("{} has no 'weight_map'", index);
  return names;
}

Tensors read_shards(const std::string& folder, const std::string& index) {
  Tensors weights;
  for (const std::string& name : shard_names(index)) {
    if (!path_exists(folder + name)) fail("the shard {}{} is missing: {} lists it", folder, name, index);
    weights.merge(read_safetensors(folder + name));
  }
  return weights;
}

Tensors read_weights(const std::string& folder, const std::string& path) {
  if (path.ends_with(".index.json")) return read_shards(folder, path);
  if (!is_folder(path) && extension_of(path) != "json") return read_safetensors(path);
  if (path_exists(folder + kWeightsFile)) return read_safetensors(folder + kWeightsFile);
  if (path_exists(folder + kIndexFile)) return read_shards(folder, folder + kIndexFile);
  fail("the weights are missing: there is no {}{}{}", folder, kWeightsFile,
       path_exists(folder + "pytorch_model.bin")
           ? ". pytorch_model.bin is not read: save the model again with transformers' save_pretrained"
           : "");
}

}  // namespace

Checkpoint open_checkpoint(const std::string& path, const ConfigCheck& check) {
  std::string folder = is_folder(path) ? path : path.substr(0, path.rfind('/') + 1);
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  const bool names_config = !is_folder(path) && extension_of(path) == "json" && !path.ends_with(".index.json");
  const std::string config = names_config ? path : folder + kConfigFile;
  if (!path_exists(config)) {
    fail("{} is not a whole checkpoint: there is no {} to say which model it is", path, config);
  }
  Checkpoint checkpoint{.config = Config::read(config)};
  check(checkpoint.config);
  checkpoint.weights = read_weights(folder, path);
  for (const char* name : kAssetFiles) {
    if (path_exists(folder + name)) checkpoint.assets[name] = read_text(folder + name);
  }
  return checkpoint;
}

Config image_processor_config(const std::map<std::string, std::string>& assets) {
  const auto read = [&](const char* name) { return Config(assets.contains(name) ? assets.at(name) : "{}", name); };
  const std::optional<Config> nested = read(kProcessorFile).section("image_processor");
  return nested ? *nested : read(kPreprocessorFile);
}

std::string fetch_checkpoint(const std::string& id, const ConfigCheck& check) {
  hub::Repository repository(id, hub::Settings::from_environment());
  check(Config::read(repository.require(kConfigFile)));
  if (!repository.is_cached(kWeightsFile) && !repository.is_cached(kIndexFile)) {
    // Optional files come only with the weights, so that a cached model never waits for the network.
    for (const char* name : kAssetFiles) repository.fetch(name);
    if (!repository.fetch(kWeightsFile) && !repository.fetch(kIndexFile)) {
      repository.fail_missing(kWeightsFile);
    }
  }
  if (!repository.is_cached(kWeightsFile)) {
    for (const std::string& shard : shard_names(repository.require(kIndexFile))) repository.require(shard);
  }
  return repository.snapshot_folder();
}

}  // namespace pliant
