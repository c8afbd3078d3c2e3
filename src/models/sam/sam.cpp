#include "models/sam/sam.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/log.h"
#include "models/sam/parts.h"

namespace pliant::sam {
namespace {

constexpr const char* kTransformersPatches = "vision_encoder.patch_embed.projection";
constexpr const char* kMetaPatches = "image_encoder.patch_embed.proj";
constexpr const char* kEfficientVitStages = "image_encoder.backbone.stages";

Spelling transformers_spelling() {
  return {.encoder = "vision_encoder",
          .patches = kTransformersPatches,
          .blocks = "vision_encoder.layers",
          .norm = "layer_norm",
          .neck = {"conv1", "layer_norm1", "conv2", "layer_norm2"},
          .frequencies = {"shared_image_embedding.positional_embedding",
                          "prompt_encoder.shared_embedding.positional_embedding"},
          .point_meanings = "prompt_encoder.point_embed",
          .mask_embedding = {"mask_embed.conv1", "mask_embed.layer_norm1", "mask_embed.conv2", "mask_embed.layer_norm2",
                             "mask_embed.conv3"},
          .upscaling = {"upscale_conv1", "upscale_layer_norm", "upscale_conv2"},
          .names_outer_layers = true};
}

Spelling meta_spelling() {
  return {.encoder = "image_encoder",
          .patches = kMetaPatches,
          .blocks = "image_encoder.blocks",
          .norm = "norm",
          .neck = {"0", "1", "2", "3"},
          .frequencies = {"prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"},
          .point_meanings = "prompt_encoder.point_embeddings",
          .mask_embedding = {"mask_downscaling.0", "mask_downscaling.1", "mask_downscaling.3", "mask_downscaling.4",
                             "mask_downscaling.6"},
          .upscaling = {"output_upscaling.0", "output_upscaling.1", "output_upscaling.3"},
          .names_outer_layers = false};
}

bool has_layer(const Tensors& weights, const std::string& layer) {
  const auto next = weights.lower_bound(layer + ".");
  return next != weights.end() && next->first.starts_with(layer + ".");
}

Design vit_design(const Checkpoint& checkpoint) {
  constexpr int64_t kLargestGrid = 512;
  const bool from_meta = has_layer(checkpoint.weights, kMetaPatches);
  const Spelling names = from_meta ? meta_spelling() : transformers_spelling();
  const Layers net("", checkpoint);
  const int64_t patch = net.shape_of(names.patches + ".weight", 4)[3];
  const std::string positions = names.encoder + ".pos_embed";
  const int64_t frame = net.has(positions) ? net.shape_of(positions, 4)[1] * patch
                                           : net.config().integer("vision_config.image_size", 1024, 1, 8192);
  if (frame % patch != 0 || frame / patch > kLargestGrid) {
    fail("the image size {} must be a whole number of {}-pixel patches, at most {}", frame, patch, kLargestGrid);
  }
  const double epsilon = from_meta ? 1e-5 : net.config().real("mask_decoder_config.layer_norm_eps", 1e-6);
  return {.names = names, .frame = frame, .grid = frame / patch, .layer_epsilon = epsilon, .final_epsilon = 1e-5};
}

/// No weight of EfficientViT-SAM depends on these sizes, which all its models share.
Design efficientvit_design() {
  return {.names = meta_spelling(), .frame = 1024, .grid = 64, .layer_epsilon = 1e-6, .final_epsilon = 1e-6};
}

/// A relative such as HQ-SAM has all of SAM's weights and more, and would pass for it.
void warn_of_unused_weights(const Checkpoint& checkpoint, const std::vector<Graph>& graphs) {
  std::vector<std::string> unused;
  for (const auto& [name, weight] : checkpoint.weights) {
    const bool used =
        std::ranges::any_of(graphs, [&, &wanted = name](const Graph& graph) { return graph.weights.contains(wanted); });
    const bool is_spare = name.ends_with("positional_embedding") || name.starts_with("pixel_");
    if (!used && !is_spare && is_float(weight.type())) unused.push_back(name);
  }
  if (unused.empty()) return;
  log(LogLevel::kWarning, "{} of the checkpoint's weights are no part of SAM and are left out, such as '{}'",
      unused.size(), unused.front());
}

}  // namespace

int64_t list_length(const Tensors& weights, const std::string& list) {
  const std::string prefix = list + ".";
  int64_t length = 0;
  for (auto weight = weights.lower_bound(prefix); weight != weights.end() && weight->first.starts_with(prefix);
       ++weight) {
    const std::string& name = weight->first;
    uint16_t index = 0;
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), index);
    if (error == std::errc() && *end == '.') length = std::max<int64_t>(length, index + 1);
  }
  return length;
}

bool recognises(const Tensors& weights) {
  return has_layer(weights, "mask_decoder") &&
         (has_layer(weights, kTransformersPatches) || has_layer(weights, kMetaPatches) ||
          has_layer(weights, kEfficientVitStages));
}

std::vector<Graph> build_graphs(Checkpoint& checkpoint) {
  const bool is_efficientvit = has_layer(checkpoint.weights, kEfficientVitStages);
  const Design design = is_efficientvit ? efficientvit_design() : vit_design(checkpoint);
  std::vector<Graph> graphs;
  graphs.push_back((is_efficientvit ? build_efficientvit_encoder : build_vit_encoder)(checkpoint, design));
  graphs.push_back(build_decoder(checkpoint, design, /*takes_masks=*/false));
  if (has_layer(checkpoint.weights, "prompt_encoder." + design.names.mask_embedding[0])) {
    graphs.push_back(build_decoder(checkpoint, design, /*takes_masks=*/true));
  }
  warn_of_unused_weights(checkpoint, graphs);
  checkpoint.assets[kFrameAsset] = std::to_string(design.frame);
  return graphs;
}

}  // namespace pliant::sam
