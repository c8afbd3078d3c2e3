#pragma once

#include "formats/config.h"
#include "formats/darknet.h"
#include "tasks/detect/inputs.h"
#include "tasks/picture/feed.h"

namespace pliant::detect {

/// How a family of detectors sizes, pads and normalises a picture.
struct Preparation {
  enum Sizing : uint8_t {
    kOwnSize,
    kStretch,       ///< To `frame`.
    kFit,           ///< Into `frame`, in proportion.
    kFitEitherWay,  ///< The same, with `frame` turned as the picture is.
    kShortestEdge,  ///< transformers' way to do that, which rounds differently.
  };
  Sizing sizing = kOwnSize;
  Size frame;
  /// A fitted size is rounded down, and not to the nearest.
  bool rounds_down = false;
  /// Then it is rounded down to a multiple of this.
  int resized_multiple = 1;
  /// The canvas is at least this large, and a multiple of `canvas_multiple`, before the model has its say.
  Size least_canvas;
  int canvas_multiple = 1;
  bool square_canvas = false;
  /// Else the picture lies at the top left.
  bool centred = false;
  FeedRecipe feed{.resampling = Resampling::kOpenCvBilinear, .normalisation = Normalisation::scaling(1 / 255.0F)};
};

/// From the settings of an image processor of transformers. What they leave out is as for DETR, or for RT-DETR.
Preparation transformers_preparation(const Config& processor, bool like_rt_detr);
/// From what mmcv::read_inference_config gives. Throws for a step that changes pictures in a way that is not known.
Preparation mmdetection_preparation(const Config& config);
Preparation darknet_preparation(const darknet::Section& net);
Preparation letterbox(Size frame, int stride);

/// Where a picture goes on a canvas that the model accepts. `side` is DetectOptions::size.
Placement place(Size picture, Preparation preparation, const Inputs& inputs, std::optional<int> side);

}  // namespace pliant::detect
