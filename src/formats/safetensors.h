#pragma once

#include <string>

#include "pliant/tensor.h"

namespace pliant {

/// The tensors point into the mapped file, which is not read beyond its header.
Tensors read_safetensors(const std::string& path);

}  // namespace pliant
