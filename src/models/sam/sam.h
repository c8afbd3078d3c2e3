#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "graph/graph.h"

// Segment Anything (Kirillov et al., 2023), SlimSAM (Chen et al., 2023) and EfficientViT-SAM (Zhang et al., 2024).
namespace pliant::sam {

enum PointLabel { kPadding = -1, kBackground, kForeground, kBoxTopLeft, kBoxBottomRight };

/// An asset: the side of the square that prompts lie in, as a decimal number. The encoder may see a smaller one.
constexpr const char* kFrameAsset = "prompt_frame";

/// Whether the weights are named as transformers, Meta's code or EfficientViT's names them.
bool recognises(const Tensors& weights);

/// Three graphs, here with ViT-B's sizes:
///   encoder: pixel_values [batch, 3, 1024, 1024] -> image_embeddings [batch, 256, 64, 64]
///   decoder: image_embeddings [1, 256, 64, 64], point_coords [objects, points, 2], point_labels [objects, points] and
///            mask_indices [masks] -> low_res_masks [objects, masks, 256, 256] and iou_predictions [objects, masks].
///            Mask 0 is the single answer; the others are the candidates for an ambiguous click.
///   refiner: the decoder with mask_input [objects, 1, 256, 256] too, if the checkpoint has the weights for it.
std::vector<Graph> build_graphs(Checkpoint& checkpoint);

/// Read back from a decoder or refiner that `build_graphs` made.
int64_t mask_count(const Graph& decoder);

}  // namespace pliant::sam
