#pragma once

#include <functional>

#include "formats/allowance.h"
#include "formats/torch/pickle.h"
#include "formats/zip.h"
#include "pliant/tensor.h"

// PyTorch pickles a tensor as a call that rebuilds it from a storage, which lies outside the pickle.
namespace pliant::torch {

/// The bytes of the storage with this key.
using StorageFinder = std::function<SharedBytes(std::string_view key)>;

bool is_tensor(const pickle::Object& object);

/// A dense tensor points into its storage; any other is copied, and its bytes are spent from `copies`.
Tensor rebuild_tensor(const pickle::Object& object, const StorageFinder& find_storage, Allowance& copies);

/// The bytes in an element of a class of storage, such as torch.FloatStorage.
size_t element_bytes(const pickle::Object& storage_class);

}  // namespace pliant::torch
