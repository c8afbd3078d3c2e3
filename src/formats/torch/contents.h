#pragma once

#include <string>

#include "formats/torch/tensors.h"

namespace pliant::torch {

/// What torch.save was given.
struct Contents {
  /// Named as state_dict() names them, whether that or a whole module was saved.
  Tensors weights;
  /// The numbers, text and lists that were saved beside the weights, as a JSON object.
  std::string extras = "{}";
};

/// Finds the weights inside a training checkpoint's wrapping, such as {"state_dict": ..., "optimizer": ...}.
/// `file_bytes` bounds the memory for tensors that must be copied.
Contents contents_of(const pickle::Object& root, size_t file_bytes, const StorageFinder& find_storage);

}  // namespace pliant::torch
