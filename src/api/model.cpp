#include "pliant/model.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/engine/engine_file.h"
#include "formats/hub/repository.h"
#include "formats/identify.h"
#include "formats/onnx/pair.h"
#include "formats/onnx/reader.h"
#include "formats/torch/reader.h"
#include "graph/model_data.h"
#include "models/detector_files.h"
#include "models/families.h"
#include "pliant/detect.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

/// Hub ids may hold dots too (timm/resnet50.a1_in1k), so only these endings rule one out.
constexpr std::string_view kFileExtensions[] = {"onnx", "pliant", "safetensors", "json",    "pt",  "pth", "bin",
                                                "ckpt", "engine", "plan",        "weights", "cfg", "zip", "yaml"};

bool could_be_hub_id(const std::string& source) {
  return hub::is_id(source) && std::ranges::count(kFileExtensions, extension_of(source)) == 0;
}

/// "; did you mean ...?" for a path that is a slip away from one that exists.
std::string suggest_path(const std::string& source) {
  constexpr size_t kMostNames = 1000;
  const fs::path folder = fs::path(source).parent_path();
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end && names.size() < kMostNames; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return suggestion(fs::path(source).filename().string(), names);
}

void load_checkpoint(const std::string& path, ModelData& model) {
  Checkpoint checkpoint = open_checkpoint(path, check_family);
  try {
    model.graphs = build_graphs(checkpoint);
  } catch (const Error& error) {
    fail_again(error, "cannot load {}: {}", model.source, error.what());
  }
  model.assets = std::move(checkpoint.assets);
}

void refuse_config(const std::string& source, const std::string& config) {
  if (!config.empty()) fail("{} has its own settings, and takes no config such as {}", source, config);
}

void load_file(const std::string& path, const std::string& config, ModelData& model) {
  const auto file = MappedFile::open(path);
  const std::string extension = extension_of(path);
  if (identify(file->bytes()) == FileKind::kEngine) {
    refuse_config(path, config);
    return read_engine(path, file, model);
  }
  if (is_darknet(path, config)) return load_darknet(path, config, model);
  if (extension == "py") fail("{} is a config: give the checkpoint as the model, and this file to --config", path);
  const bool is_checkpoint = identify(file->bytes()) == FileKind::kSafetensors || extension == "json" ||
                             (extension != "onnx" && torch::is_checkpoint(path, file));
  if (is_checkpoint) return config.empty() ? load_checkpoint(path, model) : load_mmdetection(path, config, model);
  const bool is_archive = identify(file->bytes()) == FileKind::kZip && extension != "onnx";
  if (is_archive || extension == "yaml") {
    refuse_config(path, config);
    return read_onnx_pair(path, model);
  }
  if (extension == "zip") fail_wrong_kind(path, file->bytes(), "a zip archive");
  if (extension == "safetensors") fail_wrong_kind(path, file->bytes(), "a safetensors file");
  if (extension == "pt" || extension == "pth") fail_wrong_kind(path, file->bytes(), "a PyTorch checkpoint");
  if (extension == "pliant") fail_wrong_kind(path, file->bytes(), "a pliant engine");
  model.graphs.push_back(read_onnx(path, file));
  add_export_assets(path, file->bytes(), config, model);
}

std::vector<std::string> damage_in_cache(const std::string& id, uint64_t most_bytes) {
  return hub::Repository(id, hub::Settings::from_environment()).describe_damage(most_bytes);
}

std::string fetch_from_hub(const std::string& id) {
  try {
    return fetch_checkpoint(id, check_family);
  } catch (const Error& error) {
    fail_again(error, "there is no file or folder '{}', and as a Hugging Face id it cannot be used: {}{}", id,
               error.what(), suggest_path(id));
  }
}

/// Hashing the weights takes longer than loading them, so that is done only to explain a failure.
void load_from_hub(const std::string& id, ModelData& model) {
  constexpr uint64_t kAlwaysChecked = 4 << 20;
  std::string folder;
  try {
    folder = fetch_from_hub(id);
    load_checkpoint(folder, model);
  } catch (const Error& error) {
    const auto damage = damage_in_cache(id, folder.empty() ? kAlwaysChecked : std::numeric_limits<uint64_t>::max());
    if (damage.empty()) throw;
    fail_again(error, "{}\n  {}", error.what(), join(damage, "\n  "));
  }
  for (const std::string& finding : damage_in_cache(id, kAlwaysChecked)) log(LogLevel::kWarning, "{}", finding);
}

}  // namespace

Model Model::load(const std::string& source) { return load_with_config(source, ""); }

Model load_with_config(const std::string& source, const std::string& config) {
  if (source.empty()) fail("no model was named");
  auto model = std::make_shared<ModelData>();
  model->source = source;
  if (is_folder(source) && holds_onnx_pair(source)) {
    refuse_config(source, config);
    read_onnx_pair(source, *model);
  } else if (is_folder(source)) {
    refuse_config(source, config);
    load_checkpoint(source, *model);
  } else if (name_exists(source)) {
    load_file(source, config, *model);
  } else if (could_be_hub_id(source)) {
    refuse_config(source, config);
    load_from_hub(source, *model);
  } else if (source.starts_with("https://") || source.starts_with("http://")) {
    fail("'{}' is a web address: give a file, a folder or a Hugging Face id such as facebook/sam-vit-base", source);
  } else {
    const std::string reason = system_message();  // of name_exists
    fail("cannot open {}: {}{}", source, reason, suggest_path(source));
  }
  return Model(std::move(model));
}

void Model::save(const std::string& path) const { write_engine(path, *data_); }

std::vector<std::string> Model::graph_names() const {
  std::vector<std::string> names;
  for (const Graph& graph : data_->graphs) names.push_back(graph.name);
  return names;
}

}  // namespace pliant
