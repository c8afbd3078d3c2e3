#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/log.h"
#include "graph/model_data.h"
#include "models/sam/sam.h"
#include "pliant/segment.h"
#include "tasks/segment/frame.h"
#include "tasks/segment/mask_tracer.h"
#include "tasks/segment/prompts.h"

namespace pliant {
namespace {

constexpr size_t kDecoderBytes = size_t{512} << 20;
/// Enough objects to show what each one costs.
constexpr size_t kProbeObjects = 8;

/// Prompts can share a decoder call only if they have equally many points: padding would change the masks.
struct Batch {
  int64_t points = 0;
  std::vector<int64_t> mask_indices;
  auto operator<=>(const Batch&) const = default;
};

void check_is_sam(const Model& model) {
  if (model.graph_names() != std::vector<std::string>{"encoder", "decoder"}) {
    fail(
        "{} is not a Segment Anything checkpoint, which segmenting needs: give a folder with config.json and "
        "model.safetensors, or an id such as {}",
        model.data()->source, Segmenter::kDefaultModel);
  }
}

/// Clicks come first. They are followed by a box's two corners, or else by one padding point.
Tensors prompt_tensors(const std::vector<Prompt>& prompts, std::span<const size_t> objects, const Frame& frame) {
  std::vector<float> coordinates;
  std::vector<float> labels;
  const auto add = [&](float x, float y, sam::PointLabel label) {
    const std::array<float, 2> place = frame.place(x, y);
    coordinates.insert(coordinates.end(), place.begin(), place.end());
    labels.push_back(static_cast<float>(label));
  };
  for (const size_t object : objects) {
    const Prompt& prompt = prompts[object];
    for (const Point& point : prompt.points) add(point.x, point.y, point.inside ? sam::kForeground : sam::kBackground);
    if (prompt.box) {
      add(prompt.box->x1, prompt.box->y1, sam::kBoxTopLeft);
      add(prompt.box->x2, prompt.box->y2, sam::kBoxBottomRight);
    } else {
      add(0, 0, sam::kPadding);
    }
  }
  const auto rows = static_cast<int64_t>(objects.size());
  const auto points = static_cast<int64_t>(labels.size()) / rows;
  return {{"point_coords", Tensor::of({rows, points, 2}, coordinates)},
          {"point_labels", Tensor::of({rows, points}, labels)}};
}

}  // namespace

struct Segmenter::State {
  PictureFeed feed;
  int side;
  int64_t mask_count;
  Engine encoder;
  Engine decoder;

  Batch batch_for(const Prompt& prompt) const {
    const bool ambiguous = !prompt.box && prompt.points.size() == 1 && mask_count > 1;
    Batch batch{static_cast<int64_t>(prompt.points.size()) + (prompt.box ? 2 : 1), {0}};
    if (ambiguous) {
      batch.mask_indices.resize(mask_count - 1);
      std::iota(batch.mask_indices.begin(), batch.mask_indices.end(), 1);
    }
    return batch;
  }

  /// As many as fit in kDecoderBytes, spread evenly over the calls.
  size_t objects_per_call(const EncodedPicture& picture, const Batch& batch, size_t objects) const {
    if (objects <= kProbeObjects) return objects;
    const auto rows = static_cast<int64_t>(kProbeObjects);
    const RunPlan plan = decoder.prepare({{"image_embeddings", picture.embeddings.shape()},
                                          {"point_coords", {rows, batch.points, 2}},
                                          {"point_labels", {rows, batch.points}},
                                          {"mask_indices", {static_cast<int64_t>(batch.mask_indices.size())}}});
    const size_t bytes = plan.arena_bytes + element_count(plan.outputs.at("low_res_masks")) * sizeof(float);
    const size_t most = std::max<size_t>(1, kDecoderBytes * kProbeObjects / bytes);
    const size_t calls = (objects + most - 1) / most;
    return (objects + calls - 1) / calls;
  }

  /// One decoder call. Fills in the masks of `objects`.
  void decode(const EncodedPicture& picture, const std::vector<Prompt>& prompts, const Batch& batch,
              std::span<const size_t> objects, std::vector<Mask>& masks) const {
    log(LogLevel::kInfo, "decoder call: {} objects of {} points", objects.size(), batch.points);
    const Frame frame(picture.width, picture.height, side);
    const size_t candidates = batch.mask_indices.size();
    Tensors inputs = prompt_tensors(prompts, objects, frame);
    inputs["image_embeddings"] = picture.embeddings;
    inputs["mask_indices"] = Tensor::of({static_cast<int64_t>(candidates)}, batch.mask_indices);
    const Tensors outputs = decoder.run(inputs);

    const Tensor& logits = outputs.at("low_res_masks");
    const std::span<const float> scores = outputs.at("iou_predictions").values<float>();
    if (!std::ranges::all_of(scores, [](float score) { return std::isfinite(score); })) {
      fail("the model's answer is not finite: its weights are damaged, or overflow in fp16 (try precision fp32)");
    }
    const auto logits_side = static_cast<size_t>(logits.shape().back());
    const size_t plane = logits_side * logits_side;
    const MaskTracer tracer(frame, static_cast<int>(logits_side));
    for (size_t row = 0; row < objects.size(); ++row) {
      const size_t best = std::ranges::max_element(scores.subspan(row * candidates, candidates)) - scores.begin();
      masks[objects[row]] = tracer.trace(logits.values<float>().subspan(best * plane, plane), scores[best]);
    }
  }
};

Segmenter::Segmenter(const Model& model, const EngineOptions& options) {
  check_is_sam(model);
  const ModelData& data = *model.data();
  const Normalisation normalisation = Normalisation::from(image_processor_config(data.assets));
  EngineOptions chosen = options;
  chosen.graph = "encoder";
  const Engine encoder(model, chosen);
  chosen.graph = "decoder";
  chosen.device = encoder.device();  // "auto" is settled once
  // The decoder is a small part of the work, and in fp16 it moves up to 1.5% of a doubtful mask's pixels.
  if (chosen.precision == Precision::kAuto) chosen.precision = Precision::kFp32;
  state_ = std::make_shared<const State>(State{
      .feed = PictureFeed(encoder, {.normalisation = normalisation}),
      .side = static_cast<int>(sam::image_size(data.graph("encoder"))),
      .mask_count = sam::mask_count(data.graph("decoder")),
      .encoder = encoder,
      .decoder = Engine(model, chosen),
  });
}

EncodedPicture Segmenter::encode(const Picture& picture) const {
  log(LogLevel::kInfo, "encoder call: a picture of {}x{} on {}", picture.width(), picture.height(),
      state_->encoder.device());
  const Frame frame(picture.width(), picture.height(), state_->side);
  const Tensors outputs = state_->encoder.run({{"pixel_values", state_->feed(picture, frame.placement())}});
  return {picture.width(), picture.height(), state_->decoder.to_device(outputs.at("image_embeddings"))};
}

std::vector<Mask> Segmenter::segment(const EncodedPicture& picture, const std::vector<Prompt>& prompts) const {
  if (picture.width < 1 || picture.height < 1) fail("this picture was not encoded: get one from Segmenter::encode");
  const std::vector<Prompt> fitted = fit_prompts(prompts, picture.width, picture.height);
  std::map<Batch, std::vector<size_t>> batches;
  for (size_t i = 0; i < fitted.size(); ++i) batches[state_->batch_for(fitted[i])].push_back(i);
  std::vector<Mask> masks(fitted.size());
  for (const auto& [batch, objects] : batches) {
    const size_t step = state_->objects_per_call(picture, batch, objects.size());
    for (size_t first = 0; first < objects.size(); first += step) {
      state_->decode(picture, fitted, batch, std::span(objects).subspan(first, std::min(step, objects.size() - first)),
                     masks);
    }
  }
  return masks;
}

std::vector<Mask> Segmenter::segment(const Picture& picture, const std::vector<Prompt>& prompts) const {
  const std::vector<Prompt> fitted = fit_prompts(prompts, picture.width(), picture.height());  // before the slow part
  return fitted.empty() ? std::vector<Mask>{} : segment(encode(picture), fitted);
}

}  // namespace pliant
