#pragma once

#include <functional>

#include "graph/model_data.h"
#include "tasks/detect/decode.h"
#include "tasks/detect/preparation.h"

namespace pliant::detect {

/// What stands around a detector's graph.
struct Family {
  std::string name;
  Preparation preparation;
  std::function<void(const Tensors& outputs, Size canvas, Candidates&)> decode;
  /// Absent if neither the outputs' shapes nor a config tell.
  std::optional<int64_t> classes;
  /// The defaults of DetectOptions.
  float threshold = 0.5F;
  std::optional<float> iou;
  int64_t max_objects = INT32_MAX;
  /// An object is dropped for a better one of any class.
  bool across_classes = false;
};

/// Tells the family by the model's inputs and outputs. `label_count` is 0 if no names are known.
/// Throws if it is none that is known.
Family family_of(const ModelData& model, const Inputs& inputs, size_t label_count);

}  // namespace pliant::detect
