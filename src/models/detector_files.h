#pragma once

#include <string>
#include <string_view>

#include "graph/model_data.h"

// The files that come with a detector's weights, and the assets that they become.
namespace pliant {

/// What mmcv::read_inference_config gives.
inline constexpr const char* kMmdetectionAsset = "mmdetection.json";
inline constexpr const char* kDarknetAsset = "darknet.cfg";
/// Class names, in any form that a file of them may have.
inline constexpr const char* kLabelsAsset = "labels";
/// For a key of an ONNX file's metadata.
inline std::string metadata_asset(const std::string& key) { return "metadata/" + key; }

/// `config` may be empty here and below.
bool is_darknet(const std::string& path, const std::string& config);
/// `path` is the .weights or the .cfg file. Without `config`, the other has the same name. So may a .names file.
void load_darknet(const std::string& path, const std::string& config, ModelData& model);

/// An mmdetection checkpoint with the config that it was trained by.
void load_mmdetection(const std::string& path, const std::string& config, ModelData& model);

/// Adds an ONNX file's metadata to its model, with `config` or else the settings that a detector's exporter leaves
/// beside the file.
void add_export_assets(const std::string& path, std::string_view bytes, const std::string& config, ModelData& model);

}  // namespace pliant
