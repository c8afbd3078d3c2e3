#pragma once

#include <string>

#include "graph/model_data.h"

// Segment Anything is exported as two ONNX files, an encoder and a decoder.
namespace pliant {

/// Whether a folder holds AnyLabeling's config.yaml, or ONNX files and no checkpoint.
bool holds_onnx_pair(const std::string& folder);

/// Reads the graphs "encoder" and "decoder" from such a folder, from the config.yaml, or from a zip of either.
void read_onnx_pair(const std::string& path, ModelData& model);

}  // namespace pliant
