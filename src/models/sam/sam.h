#pragma once

#include "models/layers.h"

// Segment Anything (Kirillov et al., 2023), from a checkpoint of transformers' SamModel. Sizes below are ViT-B's.
namespace pliant::sam {

/// pixel_values [batch, 3, 1024, 1024] -> image_embeddings [batch, 256, 64, 64]
Graph build_encoder(const Checkpoint& checkpoint);

/// image_embeddings [1, 256, 64, 64], point_coords [objects, points, 2], point_labels [objects, points] and
/// mask_indices [masks] -> low_res_masks [objects, masks, 256, 256] and iou_predictions [objects, masks].
/// Mask 0 is the single answer; the others are the candidates for an ambiguous click.
Graph build_decoder(const Checkpoint& checkpoint);

/// Read back from the graphs that the two functions above made.
int64_t image_size(const Graph& encoder);
int64_t mask_count(const Graph& decoder);

enum PointLabel { kPadding = -1, kBackground, kForeground, kBoxTopLeft, kBoxBottomRight };

/// The sizes that both graphs depend on.
struct Geometry {
  int64_t image_size;
  int64_t patch_size;
  /// Patches along each side.
  int64_t grid;
  int64_t embedding_width;
};

Geometry geometry_of(const Layers& layers);

}  // namespace pliant::sam
