#pragma once

#include <string>
#include <string_view>

#include "pliant/model.h"

namespace pliant {

/// Opens a copy of the contents of an ONNX file or an engine file. `name` is for messages.
Model model_from_bytes(std::string_view bytes, const std::string& name = "the model in memory");

/// What `Model::save` would write.
std::string engine_bytes(const Model& model);

}  // namespace pliant
