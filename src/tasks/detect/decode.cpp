#include "tasks/detect/decode.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "tasks/box_overlap.h"

namespace pliant::detect {
namespace {

/// With room for a quantised model's rounding.
constexpr float kHighestScore = 1.05F;
/// A box may overhang the canvas.
constexpr float kLargestShare = 2;

/// A tensor's elements as float32.
class Floats {
 public:
  explicit Floats(const Tensor& tensor) : tensor_(tensor.converted(DType::kF32)), values_(tensor_.values<float>()) {}

  float operator[](int64_t index) const { return values_[index]; }
  std::span<const float> row(int64_t index, int64_t length) const { return values_.subspan(index * length, length); }
  Box corners(int64_t first) const {
    return {values_[first], values_[first + 1], values_[first + 2], values_[first + 3]};
  }

 private:
  Tensor tensor_;
  std::span<const float> values_;
};

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

Box around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

Box from_fractions(std::span<const float> box, Size canvas) {
  const auto width = static_cast<float>(canvas.width);
  const auto height = static_cast<float>(canvas.height);
  return around(box[0] * width, box[1] * height, box[2] * width, box[3] * height);
}

}  // namespace

bool Candidates::passes(float score) const {
  if (std::isnan(score)) {
    fail("the model's answer is not a number: its weights are damaged, or overflow in fp16 (try precision fp32)");
  }
  if (score > kHighestScore) fail_layout(fmt::format("a score of {:g}, where scores end at 1", score));
  return score > threshold_;
}

void Candidates::fail_layout(const std::string& sign) const {
  fail(
      "the model's outputs have the shapes of {}, but not its values: they give {}. If it is one of Ultralytics' "
      "models, export it again and keep the file's metadata",
      family_, sign);
}

void Candidates::check_in_pixels(Size canvas) const {
  constexpr int kSmallestTelling = 32;
  const auto is_in_corner = [](const Detection& one) {
    return std::ranges::all_of(std::array{one.box.x1, one.box.y1, one.box.x2, one.box.y2},
                               [](float place) { return std::abs(place) <= kLargestShare; });
  };
  const auto is_a_point = [](const Detection& one) { return one.box.x1 == one.box.x2 && one.box.y1 == one.box.y2; };
  if (std::min(canvas.width, canvas.height) < kSmallestTelling || std::ranges::all_of(found_, is_a_point)) return;
  if (std::ranges::all_of(found_, is_in_corner)) fail_layout("boxes from 0 to 1, where pixels were expected");
}

void Candidates::add(const Box& box, float score, int64_t class_id) {
  if (passes(score) && class_id >= 0)
    found_.push_back({.box = box, .score = score, .class_id = static_cast<int>(class_id)});
}

std::vector<Detection> Candidates::best(std::optional<float> iou, bool across_classes, size_t most) && {
  std::ranges::stable_sort(found_, std::greater<>(), &Detection::score);
  std::vector<Detection> kept;
  for (const Detection& candidate : found_) {
    if (kept.size() == most) break;
    const auto hides = [&](const Detection& better) {
      return (across_classes || better.class_id == candidate.class_id) && overlap(better.box, candidate.box) > *iou;
    };
    if (!iou || std::ranges::none_of(kept, hides)) kept.push_back(candidate);
  }
  return kept;
}

void decode_softmax_queries(const Tensor& logits, const Tensor& boxes, Size canvas, Candidates& candidates) {
  const Floats all_logits(logits);
  const Floats all_boxes(boxes);
  for (int64_t query = 0; query < logits.shape()[1]; ++query) {
    const std::span<const float> row = all_logits.row(query, logits.shape()[2]);
    const auto best = std::max_element(row.begin(), row.end() - 1);
    float sum = 0;
    for (const float logit : row) sum += std::exp(logit - *best);
    candidates.add(from_fractions(all_boxes.row(query, 4), canvas), 1 / sum, best - row.begin());
  }
}

void decode_sigmoid_queries(const Tensor& logits, const Tensor& boxes, Size canvas, Candidates& candidates) {
  const Floats all_logits(logits);
  const Floats all_boxes(boxes);
  const int64_t classes = logits.shape()[2];
  for (int64_t query = 0; query < logits.shape()[1]; ++query) {
    const Box box = from_fractions(all_boxes.row(query, 4), canvas);
    for (int64_t i = 0; i < classes; ++i) candidates.add(box, sigmoid(all_logits[query * classes + i]), i);
  }
}

void decode_joined_queries(const Tensor& queries, Size canvas, Candidates& candidates) {
  const Floats values(queries);
  const int64_t count = queries.shape()[1];
  const int64_t width = queries.shape()[2];
  // Six numbers may also be a box and two classes' scores, which are not all whole.
  bool ends_in_class = width == 6;
  for (int64_t query = 0; ends_in_class && query < count; ++query) {
    const float last = values.row(query, width).back();
    ends_in_class = last == std::floor(last) && std::abs(last) < 1e9F;
  }
  for (int64_t query = 0; query < count; ++query) {
    const std::span<const float> row = values.row(query, width);
    const std::span<const float> scores = row.subspan(4, ends_in_class ? 1 : width - 4);
    const auto best = std::ranges::max_element(scores);
    if (!candidates.passes(*best)) continue;
    if (std::ranges::max(row.first(4)) > kLargestShare) {
      candidates.fail_layout("boxes in pixels, where shares of the picture were expected");
    }
    candidates.add(from_fractions(row, canvas), *best,
                   ends_in_class ? static_cast<int64_t>(row.back()) : best - scores.begin());
  }
}

void decode_objects(int64_t count, const Column& corners, const Column& scores, const Column& classes,
                    Candidates& candidates) {
  for (const Column* column : {&corners, &scores, &classes})
    count = std::min(count, column->tensor.count() / column->step);
  const Floats all_corners(corners.tensor);
  const Floats all_scores(scores.tensor);
  const Tensor all_classes = classes.tensor.converted(DType::kI32);
  for (int64_t i = 0; i < count; ++i) {
    candidates.add(all_corners.corners(i * corners.step + corners.offset), all_scores[i * scores.step + scores.offset],
                   all_classes.values<int32_t>()[i * classes.step + classes.offset]);
  }
}

void decode_predictions(const Tensor& predictions, int64_t classes, bool has_objectness, Candidates& candidates) {
  const Floats values(predictions);
  const Shape& shape = predictions.shape();
  const int64_t count = shape[has_objectness ? 1 : 2];
  const int64_t first_class = has_objectness ? 5 : 4;
  for (int64_t i = 0; i < count; ++i) {
    const auto at = [&](int64_t part) { return values[has_objectness ? i * shape[2] + part : part * count + i]; };
    const float objectness = has_objectness ? at(4) : 1;
    if (!candidates.passes(objectness)) continue;
    int64_t best = first_class;
    for (int64_t part = best + 1; part < first_class + classes; ++part) best = at(part) > at(best) ? part : best;
    candidates.add(around(at(0), at(1), at(2), at(3)), objectness * at(best), best - first_class);
  }
}

void decode_maps(const Tensors& outputs, const std::vector<RawLevel>& levels, const yolo::Selection& selection,
                 Candidates& candidates) {
  for (const auto& [output, level] : levels) {
    const Shape& shape = outputs.at(output).shape();
    const Floats values(outputs.at(output));
    const auto anchors = static_cast<int64_t>(level.anchors.size());
    const int64_t parts = shape[1] / anchors;
    const int64_t cells = shape[2] * shape[3];
    for (int64_t i = 0; i < anchors * cells; ++i) {
      const int64_t anchor = i / cells;
      const int64_t cell = i % cells;
      const auto at = [&](int64_t part) { return values[(anchor * parts + part) * cells + cell]; };
      const float objectness = sigmoid(at(4));
      if (!candidates.passes(objectness) || objectness < selection.least_objectness) continue;
      const auto centre = [&](int64_t index, float logit) {
        return (static_cast<float>(index) + 0.5F + (sigmoid(logit) - 0.5F) * level.reach) *
               static_cast<float>(level.map.stride);
      };
      const Box box = around(centre(cell % shape[3], at(0)), centre(cell / shape[3], at(1)),
                             level.anchors[anchor][0] * std::exp(at(2)), level.anchors[anchor][1] * std::exp(at(3)));
      for (int64_t part = 5; part < parts; ++part) {
        const float score = sigmoid(at(part));
        if (score > selection.class_threshold) candidates.add(box, objectness * score, part - 5);
      }
    }
  }
}

void decode_scored_boxes(const Tensor& boxes, const Tensor& scores, Candidates& candidates) {
  const Floats all_boxes(boxes);
  const Floats all_scores(scores);
  const int64_t classes = scores.shape()[2];
  for (int64_t row = 0; row < scores.shape()[1]; ++row) {
    const Box box = all_boxes.corners(4 * row);
    for (int64_t i = 0; i < classes; ++i) candidates.add(box, all_scores[row * classes + i], i);
  }
}

}  // namespace pliant::detect
