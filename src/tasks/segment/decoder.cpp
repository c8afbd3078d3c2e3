#include "tasks/segment/decoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/fail.h"
#include "base/log.h"
#include "base/rounding.h"
#include "graph/model_data.h"
#include "models/sam/sam.h"
#include "tasks/segment/mask_tracer.h"
#include "tasks/segment/previous_mask.h"

namespace pliant {
namespace {

constexpr size_t kDecoderBytes = size_t{512} << 20;
/// Enough objects to show what each one costs.
constexpr int64_t kProbeObjects = 8;
/// An export that gives fewer masks than this has left out the single answer, or has chosen for us.
constexpr int64_t kAllMasks = 4;
constexpr const char* kMaskIndices = "mask_indices";

std::vector<int64_t> counting(int64_t first, int64_t end) {
  std::vector<int64_t> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// The decoder is a small part of the work, and with trained weights most of it would stay in fp32 anyway.
EngineOptions decoder_options(EngineOptions options) {
  if (options.precision == Precision::kAuto) options.precision = Precision::kFp32;
  options.graph.clear();
  return options;
}

}  // namespace

SamDecoder::SamDecoder(TrimmedDecoder decoder, Shapes features, const EngineOptions& options)
    : model_(std::move(decoder.model)),
      convention_(std::move(decoder.convention)),
      features_(std::move(features)),
      contract_(model_),
      engine_(model_, decoder_options(options)) {
  const std::string& source = model_.data()->source;
  log(LogLevel::kInfo, "the decoder in {} is from {}", source, convention_.exporter);
  const Kind probe{declared_size(convention_.points, convention_.counts_pictures ? 2 : 1).value_or(2), false, false};
  const Verdict verdict = contract_.check(shapes_for(probe, 1), values());
  if (!verdict.ok()) fail("the decoder in {} does not fit the encoder: {}", source, verdict.refusal);
  Shape logits;
  for (const std::optional<int64_t> size : verdict.outputs.at(convention_.logits)) logits.push_back(size.value_or(0));
  const size_t rank = logits.size();
  if (rank < 3 || element_count(logits) == 0 || logits[rank - 1] != logits[rank - 2]) {
    fail("expected the decoder in {} to give square masks, but found {}", source, to_string(logits));
  }
  logits_side_ = logits.back();
  mask_count_ = convention_.picks_masks ? sam::mask_count(model_.data()->graph("")) : logits[rank - 3];
  const std::string device = engine_.engine().device();
  if (device.starts_with("cuda")) upsampler_.emplace(device, logits_side_);
}

SamDecoder::Kind SamDecoder::kind_of(const Prompt& prompt) const {
  const std::string& source = model_.data()->source;
  if (prompt.box && !convention_.takes_boxes) {
    fail("the decoder in {} is from {}, and takes only points, not boxes: give points, or use the model's checkpoint",
         source, convention_.exporter);
  }
  if (prompt.previous && !convention_.mask) {
    fail("the decoder in {} is from {}, and has no 'mask_input' for a previous mask", source, convention_.exporter);
  }
  // Meta's export of a single mask takes two points for an ambiguous click. With a third, a box gets the single answer.
  const bool counts_points = mask_count_ == 1 && convention_.has_mask && prompt.points.empty();
  const bool padded = !convention_.adds_padding_point && (!prompt.box || counts_points);
  return {.points = std::ssize(prompt.points) + (prompt.box ? 2 : 0) + (padded ? 1 : 0),
          .ambiguous = !prompt.box && !prompt.previous && prompt.points.size() == 1 && mask_count_ > 1,
          .has_previous = prompt.previous != nullptr};
}

Frame SamDecoder::frame_of(const EncodedPicture& picture) const {
  return {picture.width, picture.height, convention_.frame, convention_.stretches};
}

Shapes SamDecoder::shapes_for(const Kind& kind, int64_t objects) const {
  Shapes shapes = features_;
  Shape prompts = convention_.counts_pictures ? Shape{1, objects, kind.points} : Shape{objects, kind.points};
  shapes[convention_.labels.name] = prompts;
  prompts.push_back(2);
  shapes[convention_.points.name] = prompts;
  if (const std::optional<Port>& mask = convention_.mask) {
    const int64_t side = declared_size(*mask, 3).value_or(convention_.frame / 4);
    shapes[mask->name] = {kind.has_previous ? objects : declared_size(*mask, 0).value_or(objects), 1, side, side};
  }
  if (convention_.has_mask) shapes[convention_.has_mask->name] = {1};
  if (convention_.result_size) shapes[convention_.result_size->name] = {2};
  if (convention_.picks_masks) shapes[kMaskIndices] = {kind.ambiguous ? mask_count_ - 1 : 1};
  return shapes;
}

// A result as large as the frame is neither cropped nor resized again, so it serves as the coarse logits.
Values SamDecoder::values() const {
  if (!convention_.result_size) return {};
  return {{convention_.result_size->name, std::vector<double>(2, convention_.frame)}};
}

size_t SamDecoder::objects_per_call(const Kind& kind, size_t objects) const {
  if (objects == 1) return 1;
  const auto answers_each = [&](int64_t count) {
    const Shapes shapes = shapes_for(kind, count);
    return contract_.accepts(shapes, values()) &&
           contract_.check(shapes, values()).outputs.at(convention_.logits).at(convention_.counts_pictures ? 1 : 0) ==
               count;
  };
  if (!convention_.picks_masks && (!answers_each(2) || !answers_each(kProbeObjects))) return 1;
  if (objects <= kProbeObjects) return objects;
  const RunPlan plan = engine_.engine().prepare(shapes_for(kind, kProbeObjects), values());
  const size_t bytes = plan.arena_bytes + element_count(plan.outputs.at(convention_.logits)) * sizeof(float);
  const size_t most = std::max<size_t>(1, kDecoderBytes * kProbeObjects / bytes);
  const size_t calls = divide_up(objects, most);
  return divide_up(objects, calls);
}

Tensors SamDecoder::features_of(const EncodedPicture& picture) const {
  Tensors features = picture.more_features;
  features[convention_.features[0].name] = picture.embeddings;
  Shapes shapes;
  for (const auto& [name, tensor] : features) shapes[name] = tensor.shape();
  if (shapes != features_) {
    fail("this picture was encoded by another model: expected {}, but found embeddings of {} and {} more features",
         describe_ports(convention_.features), to_string(picture.embeddings.shape()), picture.more_features.size());
  }
  return features;
}

// Clicks come first, then a box's two corners, then the padding point if there is room for one.
void SamDecoder::add_points(std::span<const Prompt> prompts, const Frame& frame, const Shapes& shapes,
                            Tensors& inputs) const {
  std::vector<float> coordinates;
  std::vector<float> labels;
  const auto add = [&](float x, float y, sam::PointLabel label) {
    const std::array<float, 2> place = frame.place(x, y);
    coordinates.insert(coordinates.end(), place.begin(), place.end());
    labels.push_back(static_cast<float>(label));
  };
  const Shape& shape = shapes.at(convention_.labels.name);
  for (const Prompt& prompt : prompts) {
    for (const Point& point : prompt.points) add(point.x, point.y, point.inside ? sam::kForeground : sam::kBackground);
    if (prompt.box) {
      add(prompt.box->x1, prompt.box->y1, sam::kBoxTopLeft);
      add(prompt.box->x2, prompt.box->y2, sam::kBoxBottomRight);
    }
    if (std::ssize(labels) % shape.back() != 0) add(0, 0, sam::kPadding);
  }
  const Port& points = convention_.points;
  inputs[points.name] = Tensor::of(shapes.at(points.name), coordinates).converted(points.type);
  inputs[convention_.labels.name] = Tensor::of(shape, labels).converted(convention_.labels.type);
}

void SamDecoder::add_masks(std::span<const Prompt> prompts, const Frame& frame, const Shapes& shapes,
                           Tensors& inputs) const {
  const bool given = prompts[0].previous != nullptr;
  if (const std::optional<Port>& flag = convention_.has_mask) {
    inputs[flag->name] = Tensor::of<float>({1}, {given ? 1.0F : 0.0F}).converted(flag->type);
  }
  if (!convention_.mask) return;
  const Tensor masks(DType::kF32, shapes.at(convention_.mask->name));
  const int64_t side = masks.shape().back();
  std::ranges::fill(masks.values<float>(), 0.0F);
  for (size_t i = 0; given && i < prompts.size(); ++i) {
    const Tensor logits = logits_of(*prompts[i].previous, frame, side);
    std::memcpy(&masks.values<float>()[i * side * side], logits.data(), logits.bytes());
  }
  inputs[convention_.mask->name] = masks.converted(convention_.mask->type);
}

Decoded SamDecoder::decode(const EncodedPicture& picture, std::span<const Prompt> prompts) const {
  const Kind kind = kind_of(prompts[0]);
  log(LogLevel::kInfo, "decoder call: {} objects of {} points", prompts.size(), kind.points);
  const Shapes shapes = shapes_for(kind, std::ssize(prompts));
  Tensors inputs = features_of(picture);
  add_points(prompts, frame_of(picture), shapes, inputs);
  add_masks(prompts, frame_of(picture), shapes, inputs);
  for (const auto& [name, size] : values())
    inputs[name] = Tensor::of({2}, size).converted(convention_.result_size->type);
  std::vector<int64_t> wanted = kind.ambiguous ? counting(1, mask_count_) : counting(0, 1);
  if (convention_.picks_masks) inputs[kMaskIndices] = Tensor::of({std::ssize(wanted)}, wanted);
  const int64_t planes_each = convention_.picks_masks ? std::ssize(wanted) : mask_count_;
  if (convention_.picks_masks || mask_count_ < kAllMasks) wanted = counting(0, planes_each);

  const Tensors outputs = engine_.run(inputs, values());
  const int64_t planes = planes_each * std::ssize(prompts);
  const Tensor scores = engine_.engine().to_host(outputs.at(convention_.scores));
  if (scores.count() != planes) {
    fail("expected a score for each of {} masks from the decoder in {}, but found {}", planes, model_.data()->source,
         to_string(scores.shape()));
  }
  Decoded decoded{.logits = outputs.at(convention_.logits).reshaped({planes, logits_side_, logits_side_}),
                  .scores = {scores.values<float>().begin(), scores.values<float>().end()}};
  if (!std::ranges::all_of(decoded.scores, [](float score) { return std::isfinite(score); })) {
    fail("the model's answer is not finite: its weights are damaged, or overflow in fp16 (try precision fp32)");
  }
  for (int64_t first = 0; first < planes; first += planes_each) {
    for (int64_t& candidate : decoded.candidates.emplace_back(wanted)) candidate += first;
  }
  return decoded;
}

std::vector<Mask> SamDecoder::trace(const EncodedPicture& picture, const Decoded& decoded,
                                    std::span<const int64_t> chosen, float threshold) const {
  const MaskTracer tracer(frame_of(picture), static_cast<int>(logits_side_));
  std::vector<Mask> masks;
  if (upsampler_) masks = upsampler_->trace(tracer, decoded.logits, chosen, threshold);
  for (size_t i = 0; i < chosen.size(); ++i) {
    const int64_t start = chosen[i] * logits_side_ * logits_side_;
    if (!upsampler_) masks.push_back(tracer.trace(decoded.logits.values<float>().subspan(start), threshold));
    masks[i].score = decoded.scores[chosen[i]];
  }
  return masks;
}

Tensor SamDecoder::plane(const Decoded& decoded, int64_t index) const {
  float* start = static_cast<float*>(decoded.logits.data()) + index * logits_side_ * logits_side_;
  const Tensor view(DType::kF32, {logits_side_, logits_side_}, start, nullptr, decoded.logits.location());
  if (view.location().kind != Location::kHost) return engine_.engine().to_host(view);
  return Tensor::of<float>(view.shape(), {start, start + view.count()});
}

}  // namespace pliant
