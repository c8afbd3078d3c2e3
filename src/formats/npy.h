#pragma once

#include <string>
#include <string_view>

#include "pliant/tensor.h"

// NumPy's files. Either byte order and Fortran order are read. NumPy has no bfloat16, so that is written as float32.
namespace pliant {

Tensor read_npy(const std::string& path);

Tensors read_npz(const std::string& path);
void write_npz(const std::string& path, const Tensors& tensors);

/// An .npy file in memory. `name` is for messages.
Tensor decode_npy(std::string_view bytes, const std::string& name);
std::string encode_npy(const Tensor& tensor);

}  // namespace pliant
