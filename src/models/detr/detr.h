#pragma once

#include "models/feature_map.h"
#include "models/layers.h"

// DETR (Carion et al., 2020), from a checkpoint of transformers' DetrForObjectDetection.
namespace pliant::detr {

/// pixel_values [batch, 3, height, width] -> logits [batch, queries, classes + 1] and pred_boxes [batch, queries, 4].
/// The last logit means "no object". A box is its centre and size, as fractions of the input's width and height.
Graph build(const Checkpoint& checkpoint);

/// The last map of the ResNet whose weights start with `prefix`, under timm's names or transformers' own.
FeatureMap resnet(Layers& net, const Layers::Value& pixels, const std::string& prefix);

}  // namespace pliant::detr
