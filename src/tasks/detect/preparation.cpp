#include "tasks/detect/preparation.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/rounding.h"
#include "pliant/detect.h"

namespace pliant::detect {
namespace {

constexpr int kLongestSide = DetectOptions::kLargestSize;

int side_of(const Config& config, const std::string& key, int fallback) {
  return static_cast<int>(config.integer(key, fallback, 1, kLongestSide));
}

/// Two numbers, of which the first is taken for the width.
std::optional<Size> pair_of(const Config& config, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!config.has(key)) continue;
    const std::vector<double> sides = config.flat_reals(key);
    const auto is_side = [](double side) { return side >= 1 && side <= kLongestSide; };
    if (sides.empty() || sides.size() > 2 || !std::ranges::all_of(sides, is_side)) {
      fail("in {}, '{}' must be one size, with sides from 1 to {}", config.name(), key, kLongestSide);
    }
    return Size{static_cast<int>(sides.front()), static_cast<int>(sides.back())};
  }
  return std::nullopt;
}

void read_mean_and_deviation(const Config& config, Normalisation& normalisation) {
  const std::vector<double> mean = config.reals("mean", {0, 0, 0});
  const std::vector<double> deviation = config.reals("std", {1, 1, 1});
  if (mean.size() != 3 || deviation.size() != 3 || std::ranges::count(deviation, 0.0) > 0) {
    fail("in {}, 'mean' and 'std' must each have 3 numbers, and 'std' no 0", config.name());
  }
  std::ranges::copy(mean, normalisation.mean.begin());
  std::ranges::copy(deviation, normalisation.deviation.begin());
}

/// What a config pads with, in the order of the channels at that step.
struct Fill {
  std::array<float, 3> values{};
  bool is_normalised = false;
};

/// Version 2 hands a lone number to OpenCV as it is, which fills only the first channel with it.
Fill fill_of(const Config& step, bool normalised, bool is_version_2) {
  const std::vector<double> given = step.flat_reals(step.is_section("pad_val") ? "pad_val.img" : "pad_val");
  Fill fill{.is_normalised = normalised};
  if (given.size() > 1 && given.size() != fill.values.size()) {
    fail("in {}, 'pad_val' must have 1 or 3 numbers, not {}", step.name(), given.size());
  }
  std::ranges::copy(given, fill.values.begin());
  if (given.size() == 1 && !is_version_2) fill.values.fill(fill.values[0]);
  return fill;
}

std::optional<std::array<float, 3>> padding_of(Fill fill, const FeedRecipe& feed) {
  if (!fill.is_normalised) {
    if (!feed.blue_first) std::ranges::reverse(fill.values);  // pictures are loaded with blue first
    return fill.values;
  }
  if (fill.values == Fill().values) return std::nullopt;
  for (size_t i = 0; i < fill.values.size(); ++i) {
    fill.values[i] = fill.values[i] * feed.normalisation.deviation[i] + feed.normalisation.mean[i];
  }
  return fill.values;
}

/// Whether every canvas that a pipeline's Pad gives is a multiple of `divisor` already.
bool is_padded_to(const Preparation& preparation, int divisor) {
  if (preparation.canvas_multiple % divisor == 0) return true;
  const int longest = std::max(preparation.frame.width, preparation.frame.height);
  const Size canvas = preparation.square_canvas ? Size{longest, longest} : preparation.least_canvas;
  return canvas != Size{} && canvas.width % divisor == 0 && canvas.height % divisor == 0;
}

Resampling resampling_of(const Config& step) {
  const std::string filter = step.text("interpolation", "bilinear");
  const bool by_pillow = step.text("backend", "cv2") == "pillow";
  const Resampling bilinear = by_pillow ? Resampling::kPillowBilinear : Resampling::kOpenCvBilinear;
  if (filter == "bicubic" && by_pillow) return Resampling::kPillowBicubic;
  if (filter == "nearest" && !by_pillow) return Resampling::kOpenCvNearest;
  if (filter != "bilinear") {
    log(LogLevel::kWarning, "the config's Resize has interpolation='{}', which is not followed: 'bilinear' is used",
        filter);
  }
  return bilinear;
}

void read_canvas(const Config& step, Preparation& preparation) {
  preparation.canvas_multiple = side_of(step, "size_divisor", preparation.canvas_multiple);
  preparation.square_canvas = step.flag("pad_to_square", false);
  preparation.least_canvas = pair_of(step, {"size"}).value_or(Size{});
}

bool leaves_pixels_alone(const std::string& step) {
  constexpr std::string_view kSteps[] = {"Collect",       "DefaultFormatBundle", "ImageToTensor",    "InferencerLoader",
                                         "PackDetInputs", "RandomFlip",          "WrapFieldsToLists"};
  return step.starts_with("Load") || std::ranges::count(kSteps, step) > 0;
}

/// As transformers' get_size_with_aspect_ratio.
Size by_shortest_edge(Size picture, int shortest, int longest) {
  const int low = std::min(picture.width, picture.height);
  const int high = std::max(picture.width, picture.height);
  double exact = shortest;
  if (static_cast<double>(high) / low * shortest > longest) exact = static_cast<double>(longest) * low / high;
  const auto new_low = static_cast<int>(std::nearbyint(exact));
  if (new_low == low) return picture;
  const auto new_high = static_cast<int>(exact * high / low);
  return picture.width < picture.height ? Size{new_low, new_high} : Size{new_high, new_low};
}

Size fitted(Size picture, Size frame, bool rounds_down) {
  const bool by_width = int64_t{frame.width} * picture.height <= int64_t{frame.height} * picture.width;
  const auto scaled = [&](double side) {
    const double exact = by_width ? side * frame.width / picture.width : side * frame.height / picture.height;
    return static_cast<int>(rounds_down ? exact : exact + 0.5);
  };
  return {scaled(picture.width), scaled(picture.height)};
}

Size resized(Size picture, const Preparation& preparation) {
  const int low = std::min(preparation.frame.width, preparation.frame.height);
  const int high = std::max(preparation.frame.width, preparation.frame.height);
  switch (preparation.sizing) {
    case Preparation::kOwnSize: return picture;
    case Preparation::kStretch: return preparation.frame;
    case Preparation::kFit: return fitted(picture, preparation.frame, preparation.rounds_down);
    case Preparation::kFitEitherWay:
      return fitted(picture, picture.width < picture.height ? Size{low, high} : Size{high, low}, false);
    case Preparation::kShortestEdge: break;
  }
  return by_shortest_edge(picture, low, high);
}

void set_frame(Preparation& preparation, Size frame) {
  if (preparation.sizing != Preparation::kStretch) preparation.sizing = Preparation::kFit;
  if (preparation.least_canvas != Size{}) preparation.least_canvas = frame;
  preparation.frame = frame;
}

}  // namespace

Preparation transformers_preparation(const Config& processor, bool like_rt_detr) {
  constexpr int kBicubic = 3;
  const std::string type = processor.text("image_processor_type", processor.text("feature_extractor_type", ""));
  if (!type.empty()) like_rt_detr = type.starts_with("RTDetr");
  Preparation preparation{.sizing = Preparation::kShortestEdge, .frame = {1333, 800}, .rounds_down = true};
  if (like_rt_detr) preparation = {.sizing = Preparation::kStretch, .frame = {640, 640}};
  if (type.starts_with("Yolos")) preparation.resized_multiple = 16;

  if (!processor.flag("do_resize", true)) {
    preparation.sizing = Preparation::kOwnSize;
  } else if (processor.has("size") && !processor.is_section("size")) {
    preparation.sizing = Preparation::kShortestEdge;
    preparation.frame = {side_of(processor, "max_size", 1333), side_of(processor, "size", 800)};
  } else if (processor.has("size.shortest_edge")) {
    preparation.sizing = Preparation::kShortestEdge;
    preparation.frame = {side_of(processor, "size.longest_edge", 1333), side_of(processor, "size.shortest_edge", 800)};
  } else if (processor.has("size.max_height")) {
    preparation.sizing = Preparation::kFit;
    preparation.frame = {side_of(processor, "size.max_width", 1333), side_of(processor, "size.max_height", 1333)};
  } else if (processor.has("size.height")) {
    preparation.sizing = Preparation::kStretch;
    preparation.frame = {side_of(processor, "size.width", 640), side_of(processor, "size.height", 640)};
  }
  if (preparation.sizing == Preparation::kShortestEdge) {
    preparation.frame.height = std::min(preparation.frame.height, preparation.frame.width);
  }
  const bool bicubic = processor.integer("resample", 2, 2, kBicubic) == kBicubic;
  preparation.feed.resampling = bicubic ? Resampling::kTorchBicubic : Resampling::kTorchBilinear;
  if (processor.flag("do_normalize", !like_rt_detr)) {
    preparation.feed.normalisation = Normalisation::from(processor);
  } else {
    preparation.feed.normalisation = Normalisation::scaling(Normalisation::from(processor).scale);
  }
  return preparation;
}

Preparation mmdetection_preparation(const Config& config) {
  Preparation preparation;
  preparation.feed.normalisation = Normalisation::scaling(1);
  preparation.feed.blue_first = true;
  const std::optional<Config> preprocessor = config.section("model.data_preprocessor");
  bool normalised = false;
  std::optional<Fill> fill;
  for (int i = 0; const std::optional<Config> step = config.section(fmt::format("pipeline.{}", i)); ++i) {
    const std::string full_name = step->text("type", "");
    const std::string type = full_name.substr(full_name.rfind('.') + 1);
    if (type == "MultiScaleFlipAug" || type == "Resize") {
      preparation.frame = pair_of(*step, {"img_scale", "scale", "size"}).value_or(preparation.frame);
      if (step->has("size")) std::swap(preparation.frame.width, preparation.frame.height);  // mmdeploy's order
      // The default changed in version 3, along with the name of the size.
      const bool keeps_ratio = step->flag("keep_ratio", !step->has("scale"));
      if (type == "Resize" && preparation.frame != Size{}) {
        preparation.sizing = keeps_ratio ? Preparation::kFitEitherWay : Preparation::kStretch;
      }
      if (type == "Resize") preparation.feed.resampling = resampling_of(*step);
    } else if (type == "Normalize") {
      read_mean_and_deviation(*step, preparation.feed.normalisation);
      preparation.feed.blue_first = !step->flag("to_rgb", true);
      normalised = true;
    } else if (type == "Pad") {
      read_canvas(*step, preparation);
      fill = fill_of(*step, normalised, !preprocessor && config.has("model"));
      if (!preprocessor) std::swap(preparation.least_canvas.width, preparation.least_canvas.height);  // version 2
    } else if (!leaves_pixels_alone(type)) {
      fail("the config's test pipeline has the step '{}', but only Resize, Normalize and Pad may change pictures",
           full_name);
    }
  }
  if (preprocessor) {
    read_mean_and_deviation(*preprocessor, preparation.feed.normalisation);
    preparation.feed.blue_first = !preprocessor->flag("bgr_to_rgb", false) && !preprocessor->flag("rgb_to_bgr", false);
    const int divisor = side_of(*preprocessor, "pad_size_divisor", 1);
    const auto value = static_cast<float>(preprocessor->real("pad_value", 0));
    const Fill own{.values = {value, value, value}, .is_normalised = true};
    if (!fill) fill = own;
    if (!is_padded_to(preparation, divisor) &&
        padding_of(*fill, preparation.feed) != padding_of(own, preparation.feed)) {
      log(LogLevel::kWarning, "the config pads twice, and its 'pad_value' is not followed: Pad's 'pad_val' fills both");
    }
    preparation.canvas_multiple = std::max(preparation.canvas_multiple, divisor);
  }
  if (fill) preparation.feed.padding = padding_of(*fill, preparation.feed);
  return preparation;
}

Preparation darknet_preparation(const darknet::Section& net) {
  const Size frame{static_cast<int>(net.integer("width", 416, 1, kLongestSide)),
                   static_cast<int>(net.integer("height", 416, 1, kLongestSide))};
  Preparation preparation{
      .sizing = Preparation::kFit, .frame = frame, .rounds_down = true, .least_canvas = frame, .centred = true};
  preparation.feed.padding = {127.5F, 127.5F, 127.5F};
  return preparation;
}

Preparation letterbox(Size frame, int stride) {
  Preparation preparation{.sizing = Preparation::kFit, .frame = frame, .canvas_multiple = stride, .centred = true};
  preparation.feed.padding = {114, 114, 114};
  return preparation;
}

Placement place(Size picture, Preparation preparation, const Inputs& inputs, std::optional<int> side) {
  if (const std::optional<Size> only = inputs.only_size()) {
    if (side && *side != std::max(only->width, only->height)) {
      fail("the size cannot be {}: this model takes only pictures of {} by {}", *side, only->width, only->height);
    }
    set_frame(preparation, *only);
  } else if (side == 0) {
    preparation.sizing = Preparation::kOwnSize;
    preparation.least_canvas = {};
  } else if (side) {
    set_frame(preparation, {*side, *side});
  }
  const auto both = [](Size size, const auto& change) { return Size{change(size.width), change(size.height)}; };
  const int step = preparation.resized_multiple;
  Size size = both(resized(picture, preparation), [&](int length) { return std::max(step, length - length % step); });

  Size wanted{std::max(size.width, preparation.least_canvas.width),
              std::max(size.height, preparation.least_canvas.height)};
  if (preparation.square_canvas) wanted.width = wanted.height = std::max(wanted.width, wanted.height);
  const int multiple = preparation.canvas_multiple;
  const Size canvas =
      inputs.canvas_for(both(wanted, [&](int length) { return static_cast<int>(round_up(length, multiple)); }));
  if (size.width > canvas.width || size.height > canvas.height) {
    size = both(fitted(size, canvas, false), [](int length) { return std::max(length, 1); });
  }
  return {.width = size.width,
          .height = size.height,
          .canvas_width = canvas.width,
          .canvas_height = canvas.height,
          .left = preparation.centred ? (canvas.width - size.width) / 2 : 0,
          .top = preparation.centred ? (canvas.height - size.height) / 2 : 0};
}

}  // namespace pliant::detect
