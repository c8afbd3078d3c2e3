#include "models/detector_files.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/identify.h"
#include "formats/mmcv/config_file.h"
#include "formats/onnx/writer.h"
#include "models/yolo/yolo.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

std::string with_extension(const std::string& path, const char* extension) {
  return fs::path(path).replace_extension(extension);
}

/// Training saves NAME.cfg's weights as NAME_final.weights, NAME_best.weights, NAME_1000.weights and so on.
std::string config_beside(const std::string& weights) {
  std::string same = with_extension(weights, "cfg");
  if (path_exists(same)) return same;
  const std::string stem = fs::path(weights).stem();
  std::string shorter = fs::path(weights).replace_filename(stem.substr(0, stem.rfind('_')) + ".cfg");
  if (path_exists(shorter)) return shorter;
  refuse_stand_in(weights, MappedFile::open(weights)->bytes(), "a darknet .weights file");
  fail("{} holds only numbers, and there is no {} to list its layers: give the .cfg file to --config", weights, same);
}

bool has_output(const Graph& graph, std::string_view name) {
  return std::ranges::find(graph.outputs, name, &Port::name) != graph.outputs.end();
}

/// On the hub, the ONNX files lie one folder below the settings.
void add_transformers_settings(fs::path folder, ModelData& model) {
  if (folder.filename() == "onnx" && !path_exists(folder / "config.json")) folder = folder.parent_path();
  for (const char* name : {"config.json", "preprocessor_config.json"}) {
    if (path_exists(folder / name)) model.assets[name] = read_text(folder / name);
  }
}

}  // namespace

bool is_darknet(const std::string& path, const std::string& config) {
  const std::string extension = extension_of(path);
  return extension == "weights" || extension == "cfg" || (extension == "backup" && !config.empty());
}

void load_darknet(const std::string& path, const std::string& config, ModelData& model) {
  const bool names_layers = extension_of(path) == "cfg";
  if (names_layers && !config.empty()) {
    fail("{} is itself a config: give the .weights file as the model, and the .cfg file to --config", path);
  }
  const std::string weights = names_layers ? with_extension(path, "weights") : path;
  if (!path_exists(weights)) {
    fail("{} lists layers, but there is no {}: give the .weights file as the model, and this file to --config", path,
         weights);
  }
  const std::string layers = names_layers ? path : config.empty() ? config_beside(weights) : config;
  const std::string& text = model.assets[kDarknetAsset] = read_text(layers);
  const std::vector<darknet::Section> sections = darknet::parse_config(text, layers);
  model.graphs.push_back(yolo::build_from_darknet(sections, darknet::read_weights(weights), weights));
  model.assets["family"] = yolo::kFamily;
  const std::string names = with_extension(layers, "names");
  if (path_exists(names)) model.assets[kLabelsAsset] = read_text(names);
}

void load_mmdetection(const std::string& path, const std::string& config, ModelData& model) {
  if (extension_of(config) == "cfg") {
    fail("{} is a darknet config, which goes with a .weights file; {} needs mmdetection's .py or .json config", config,
         path);
  }
  const std::string settings = mmcv::read_inference_config(config);
  Checkpoint checkpoint = open_checkpoint(path);
  checkpoint.assets = {{kMmdetectionAsset, settings}, {"family", yolo::kFamily}};
  try {
    model.graphs.push_back(yolo::build_from_mmdetection(checkpoint));
  } catch (const Error& error) {
    fail_again(error, "cannot load {} with {}: {}", path, config, error.what());
  }
  model.assets = std::move(checkpoint.assets);
}

void add_export_assets(const std::string& path, std::string_view bytes, const std::string& config, ModelData& model) {
  for (auto& [key, value] : read_onnx_metadata(bytes)) model.assets[metadata_asset(key)] = std::move(value);
  const Graph& graph = model.graphs.at(0);
  const fs::path folder = fs::path(path).parent_path();
  if (has_output(graph, "pred_boxes")) {
    if (!config.empty() && !path_exists(config)) fail("cannot open {}: {}", config, system_message());
    add_transformers_settings(config.empty()      ? folder
                              : is_folder(config) ? fs::path(config)
                                                  : fs::path(config).parent_path(),
                              model);
  } else if (extension_of(config) == "cfg") {
    darknet::parse_config(model.assets[kDarknetAsset] = read_text(config), config);
  } else if (!config.empty()) {
    model.assets[kMmdetectionAsset] = mmcv::read_inference_config(config);
  } else if (has_output(graph, "dets") && path_exists(folder / "pipeline.json")) {
    try {
      model.assets[kMmdetectionAsset] = mmcv::read_inference_config(folder / "pipeline.json");
    } catch (const Error& error) {  // the graph is of use without it
      log(LogLevel::kWarning, "{}", error.what());
    }
  }
}

}  // namespace pliant
