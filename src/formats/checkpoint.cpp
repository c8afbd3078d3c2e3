#include "formats/checkpoint.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/hub/repository.h"
#include "formats/identify.h"
#include "formats/safetensors.h"
#include "formats/torch/reader.h"

namespace pliant {
namespace {

constexpr const char* kConfigFile = "config.json";
constexpr std::string_view kIndexEnding = ".index.json";
/// In the order in which transformers looks for them.
constexpr const char* kWeightFiles[] = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                                        "pytorch_model.bin.index.json"};
constexpr const char* kPreprocessorFile = "preprocessor_config.json";
/// transformers 5 saves the image processor's settings inside this one.
constexpr const char* kProcessorFile = "processor_config.json";
constexpr const char* kAssetFiles[] = {kConfigFile, kPreprocessorFile, kProcessorFile,         "generation_config.json",
                                       "vocab.txt", "tokenizer.json",  "tokenizer_config.json"};
/// What DataParallel and torch.compile put into the names of the weights that they wrap.
constexpr std::string_view kWrapperNames[] = {"module", "_orig_mod"};

std::set<std::string> shard_names(const std::string& index) {
  std::set<std::string> names;
  for (const auto& [weight, name] : Config::read(index).texts("weight_map")) {
    const bool is_weights = name.ends_with(".safetensors") || name.ends_with(".bin");
    if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos || !is_weights) {
      fail("{} puts '{}' in '{}', which is not a safetensors file or .bin file in the checkpoint's folder", index,
           weight, name);
    }
    names.insert(name);
  }
  if (names.empty()) fail("{} has no 'weight_map'", index);
  return names;
}

void add_file(const std::string& path, Checkpoint& checkpoint) {
  const auto file = MappedFile::open(path);
  const FileKind kind = identify(file->bytes());
  const bool is_pickle = kind == FileKind::kZip || kind == FileKind::kLegacyTorch;
  if (kind == FileKind::kSafetensors || (!is_pickle && extension_of(path) == "safetensors")) {
    return checkpoint.weights.merge(read_safetensors(path));
  }
  torch::Contents contents = torch::read_checkpoint(path, file);
  checkpoint.weights.merge(contents.weights);
  checkpoint.extras = Config(contents.extras, path);
}

void add_weights(const std::string& folder, const std::string& path, Checkpoint& checkpoint) {
  if (!path.ends_with(kIndexEnding)) return add_file(path, checkpoint);
  for (const std::string& name : shard_names(path)) {
    if (!name_exists(folder + name)) fail("the shard {}{} is missing: {} lists it", folder, name, path);
    add_file(folder + name, checkpoint);
  }
}

std::string weights_in(const std::string& folder) {
  for (const char* name : kWeightFiles) {
    if (path_exists(folder + name)) return folder + name;
  }
  for (const char* name : kWeightFiles) {
    if (name_exists(folder + name)) return folder + name;
  }
  fail("the weights are missing: there is no {}model.safetensors or pytorch_model.bin", folder);
}

std::string without_wrappers(const std::string& name) {
  std::string plain;
  size_t start = 0;
  for (size_t dot = 0; (dot = name.find('.', start)) != std::string::npos; start = dot + 1) {
    const std::string part = name.substr(start, dot - start);
    if (std::ranges::count(kWrapperNames, part) == 0) plain += part + '.';
  }
  return plain + name.substr(start);
}

Tensors without_wrappers(const Tensors& weights) {
  Tensors plain;
  for (const auto& [name, tensor] : weights) {
    const std::string shorter = without_wrappers(name);
    plain[weights.contains(shorter) || plain.contains(shorter) ? name : shorter] = tensor;
  }
  return plain;
}

/// transformers caches a model's weights without its tokenizer if only the model was loaded.
void fetch_missing_vocabulary(hub::Repository& repository) {
  if (repository.is_cached("tokenizer.json") || repository.is_cached("vocab.txt")) return;
  try {
    for (const char* name : kAssetFiles) repository.fetch(name);
  } catch (const Error& error) {  // the graphs are of use without it
    log(LogLevel::kWarning, "the model's tokenizer could not be downloaded: {}", error.what());
  }
}

}  // namespace

bool holds_weights(const std::string& folder) {
  return std::ranges::any_of(kWeightFiles, [&](const char* name) { return path_exists(folder + name); });
}

std::map<std::string, std::string> read_assets(const std::string& folder) {
  std::map<std::string, std::string> assets;
  for (const char* name : kAssetFiles) {
    if (path_exists(folder + name)) assets[name] = read_text(folder + name);
  }
  return assets;
}

Checkpoint open_checkpoint(const std::string& path, const ConfigCheck& check) {
  std::string folder = is_folder(path) ? path : path.substr(0, path.rfind('/') + 1);
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  const std::string extension = is_folder(path) ? "" : extension_of(path);
  const bool names_config = extension == "json" && !path.ends_with(kIndexEnding);
  const bool names_weights = !is_folder(path) && !names_config;
  const std::string config = names_config ? path : folder + kConfigFile;
  if (!names_weights && !name_exists(config)) {
    fail("{} is not a whole checkpoint: there is no {} to say which model it is", path, config);
  }
  // transformers writes no .pt or .pth file, so a config.json beside one belongs to something else.
  const bool stands_alone = extension == "pt" || extension == "pth" || extension == "ckpt" || !name_exists(config);

  Checkpoint checkpoint;
  if (!stands_alone) {
    checkpoint.config = Config::read(config);
    if (check) check(checkpoint.config);
    checkpoint.assets = read_assets(folder);
    checkpoint.assets[kConfigFile] = read_text(config);
  }
  add_weights(folder, names_weights ? path : weights_in(folder), checkpoint);
  checkpoint.weights = without_wrappers(checkpoint.weights);
  return checkpoint;
}

Config image_processor_config(const std::map<std::string, std::string>& assets) {
  const auto read = [&](const char* name) { return Config(assets.contains(name) ? assets.at(name) : "{}", name); };
  const std::optional<Config> nested = read(kProcessorFile).section("image_processor");
  return nested ? *nested : read(kPreprocessorFile);
}

std::string fetch_checkpoint(const std::string& id, const ConfigCheck& check) {
  hub::Repository repository(id, hub::Settings::from_environment());
  const Config config = Config::read(repository.require(kConfigFile));
  check(config);
  const auto* weights =
      std::ranges::find_if(kWeightFiles, [&](const char* name) { return repository.is_cached(name); });
  // Optional files come only with the weights, so that a cached model never waits for the network. But transformers
  // caches a text model's weights without its vocabulary, and those are of no use alone.
  const bool lacks_vocabulary =
      config.is_section("text_config") && !repository.is_cached("vocab.txt") && !repository.is_cached("tokenizer.json");
  if (weights == std::end(kWeightFiles) || lacks_vocabulary) {
    for (const char* name : kAssetFiles) repository.fetch(name);
  }
  if (weights == std::end(kWeightFiles)) {
    weights = std::ranges::find_if(kWeightFiles, [&](const char* name) { return repository.fetch(name); });
    if (weights == std::end(kWeightFiles)) repository.fail_missing("model.safetensors or pytorch_model.bin");
  } else if (config.has("text_config")) {
    fetch_missing_vocabulary(repository);
  }
  if (std::string_view(*weights).ends_with(kIndexEnding)) {
    for (const std::string& shard : shard_names(repository.require(*weights))) repository.require(shard);
  }
  return repository.snapshot_folder();
}

}  // namespace pliant
