#pragma once

#include <string>
#include <string_view>

// OpenMMLab's config files, in Python or dumped as JSON, read without Python.
namespace pliant::mmcv {

/// What inference needs of an mmdetection config, version 2 or 3, or of mmdeploy's pipeline.json, as a JSON object:
///   "model"     without the settings for training, and with its "test_cfg" wherever that stood
///   "pipeline"  the test pipeline's steps in order, those inside a MultiScaleFlipAug included, each under "0", "1"...
///   "classes"   their names, if the config has them
/// The files that `_base_` names are merged in. One that is missing is an error only if the rest lacks these parts.
std::string read_inference_config(const std::string& path);

/// The same from the Python text that a checkpoint holds. `name` is for messages.
std::string parse_inference_config(std::string_view text, const std::string& name);

}  // namespace pliant::mmcv
