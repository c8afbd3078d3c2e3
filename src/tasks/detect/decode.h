#pragma once

#include "models/yolo/yolo.h"
#include "pliant/detect.h"
#include "tasks/detect/inputs.h"

// From a detector's outputs to the objects of the batch's first picture, in the canvas's pixels and in no order.
namespace pliant::detect {

/// Keeps the objects that score above a threshold.
class Candidates {
 public:
  /// `family` is for messages.
  Candidates(float threshold, std::string family) : threshold_(threshold), family_(std::move(family)) {}

  /// Throws if the score is not a number, or is above 1.
  bool passes(float score) const;
  void add(const Box& box, float score, int64_t class_id);
  /// Throws if the boxes were read as pixels and are shares of the canvas.
  void check_in_pixels(Size canvas) const;
  /// For values that the family's layout cannot have. `sign` says which.
  [[noreturn]] void fail_layout(const std::string& sign) const;
  /// Best first. Objects are dropped that overlap a better one by more than `iou`: one of their class, unless
  /// `across_classes`.
  std::vector<Detection> best(std::optional<float> iou, bool across_classes, size_t most) &&;

 private:
  float threshold_;
  std::string family_;
  std::vector<Detection> found_;
};

/// DETR's queries: the best class of each by softmax, whose last logit means "no object".
void decode_softmax_queries(const Tensor& logits, const Tensor& boxes, Size canvas, Candidates& candidates);
/// RT-DETR's: every class of each query by its sigmoid.
void decode_sigmoid_queries(const Tensor& logits, const Tensor& boxes, Size canvas, Candidates& candidates);
/// Ultralytics' RT-DETR: a centre and a size as shares of the canvas, then each class's score, or in later versions one
/// score and its class.
void decode_joined_queries(const Tensor& queries, Size canvas, Candidates& candidates);

/// Finished objects. Each part is a column of a tensor that has a row for each object.
struct Column {
  Tensor tensor;
  int64_t offset = 0;
  /// From one object to the next.
  int64_t step = 1;
};
void decode_objects(int64_t count, const Column& corners, const Column& scores, const Column& classes,
                    Candidates& candidates);

/// Ultralytics' centre, size, perhaps an objectness, then `classes` scores: along the last axis if there is an
/// objectness (YOLOv5), else along the one before it (YOLOv8).
void decode_predictions(const Tensor& predictions, int64_t classes, bool has_objectness, Candidates& candidates);

/// YOLOv3's bare maps, with the anchors and the reach of each.
struct RawLevel {
  std::string output;
  yolo::Level level;
};
void decode_maps(const Tensors& outputs, const std::vector<RawLevel>& levels, const yolo::Selection& selection,
                 Candidates& candidates);

/// The outputs of yolo::without_suppression.
void decode_scored_boxes(const Tensor& boxes, const Tensor& scores, Candidates& candidates);

}  // namespace pliant::detect
