#pragma once

#include <string>

// Warnings that name the settings of an mmdetection config which would change its answers and are not followed.
// Both take what mmcv::read_inference_config gives.
namespace pliant::detect {

/// Those of the test pipeline and the data preprocessor.
void warn_of_unfollowed_preparation(const std::string& config);
/// Those of a YOLOv3's `test_cfg`. An exported detector has them inside.
void warn_of_unfollowed_selection(const std::string& config);

}  // namespace pliant::detect
