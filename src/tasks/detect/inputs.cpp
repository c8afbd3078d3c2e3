#include "tasks/detect/inputs.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/model_data.h"

namespace pliant::detect {
namespace {

/// How far padding may go in search of an accepted size.
constexpr int kMostPadding = 1024;

PartialShape declared(const Port& port) {
  PartialShape shape;
  for (const DeclaredAxis& axis : port.shape.value_or(std::vector<DeclaredAxis>{})) shape.push_back(axis.size);
  return shape;
}

bool is_channels_last(const PartialShape& shape) { return shape.back() == 3 && shape[shape.size() - 3] != 3; }

bool is_picture(const Port& port) {
  const PartialShape shape = declared(port);
  if ((!is_float(port.type) && port.type != DType::kU8) || (shape.size() != 3 && shape.size() != 4)) return false;
  return is_channels_last(shape) || shape[shape.size() - 3].value_or(3) == 3;
}

const Graph& only_graph(const ModelData& model) {
  if (model.graphs.size() == 1) return model.graphs[0];
  const auto family = model.assets.find("family");
  fail("expected a detector (DETR, YOLOv3 or an ONNX export), but {} is a {}model of {} graphs", model.source,
       family != model.assets.end() ? "'" + family->second + "' " : "", model.graphs.size());
}

}  // namespace

std::string describe(const std::string& name, const PartialShape& shape) {
  std::vector<std::string> sizes;
  for (const std::optional<int64_t>& size : shape) sizes.push_back(size ? std::to_string(*size) : "?");
  return fmt::format("'{}' {}", name, sizes.empty() ? "of no known axes" : join(sizes, "x"));
}

Inputs::Inputs(const Model& model) : contract_(model, only_graph(*model.data()).name) {
  const std::vector<Port>& ports = model.data()->graphs[0].inputs;
  std::vector<std::string> found;
  for (const Port& port : ports) {
    const PartialShape shape = declared(port);
    found.push_back(describe(port.name, shape));
    if (port.name == "pixel_mask" && shape.size() == 3) {
      mask_ = port;
    } else if (port.name == "orig_target_sizes") {
      size_ = port;
    } else if (is_picture(port)) {
      picture_ = port;
    }
  }
  if (picture_.name.empty() || ports.size() != 1U + (mask_ ? 1 : 0) + (size_ ? 1 : 0)) {
    fail(
        "expected a detector, which takes a picture of Nx3xHxW and at most 'pixel_mask' or 'orig_target_sizes' beside "
        "it, but {} takes {}",
        model.data()->source, found.empty() ? "nothing" : join(found, ", "));
  }
  channels_last_ = is_channels_last(declared(picture_));
  if (picture_.shape->size() == 4) batch_ = picture_.shape->front().size.value_or(1);

  // An export may call its axes free and still take one size, so the contract is asked.
  known_ = nearest({640, 640});
  for (int side = 1; side <= std::max(known_.width, known_.height) + kMostPadding; ++side) {
    for (const Size trial : {Size{side, known_.height}, Size{known_.width, side}, Size{side, side}}) {
      if (trial != known_ && accepts(trial)) return;
    }
  }
  only_size_ = known_;
}

Shapes Inputs::shapes(Size canvas) const {
  Shape picture = channels_last_ ? Shape{canvas.height, canvas.width, 3} : Shape{3, canvas.height, canvas.width};
  if (picture_.shape->size() == 4) picture.insert(picture.begin(), batch_);
  Shapes all{{picture_.name, picture}};
  if (mask_) {
    const PartialShape mask = declared(*mask_);
    all[mask_->name] = {batch_, mask[1].value_or(canvas.height), mask[2].value_or(canvas.width)};
  }
  if (size_) all[size_->name] = {batch_, 2};
  return all;
}

Size Inputs::nearest(Size wanted) const {
  const Shapes asked = shapes(wanted);
  const Shape shape = contract_.nearest(asked).at(picture_.name);
  const size_t width_axis = shape.size() - (channels_last_ ? 2 : 1);
  const Size found{static_cast<int>(shape[width_axis]), static_cast<int>(shape[width_axis - 1])};
  if (!accepts(found)) throw ShapeError(contract_.check(shapes(found)));  // it wants other channels or another batch
  return found;
}

Size Inputs::canvas_for(Size wanted) const {
  if (only_size_) return *only_size_;
  if (accepts(wanted)) return wanted;
  const auto first_accepted = [&](Size from, Size step) -> std::optional<Size> {
    for (int i = 0; i <= kMostPadding; ++i) {
      const Size trial{from.width + i * step.width, from.height + i * step.height};
      if (accepts(trial)) return trial;
    }
    return std::nullopt;
  };
  // Most models have a rule for each axis by itself. The others mostly want a square.
  const std::optional<Size> wide = first_accepted({wanted.width, known_.height}, {1, 0});
  const std::optional<Size> both = wide ? first_accepted({wide->width, wanted.height}, {0, 1}) : std::nullopt;
  if (both && accepts({known_.width, both->height})) return *both;
  const int side = std::max(wanted.width, wanted.height);
  const std::optional<Size> square = first_accepted({side, side}, {1, 1});
  return square ? *square : both ? *both : nearest(wanted);
}

Tensors Inputs::tensors(const Tensor& pixels, Size canvas) const {
  const Shapes all = shapes(canvas);
  Tensors inputs{{picture_.name, pixels.reshaped(all.at(picture_.name))}};
  if (mask_) {  // with every pixel counted in, boxes are fractions of the canvas
    const Shape& shape = all.at(mask_->name);
    inputs[mask_->name] = Tensor::of(shape, std::vector<int64_t>(element_count(shape), 1)).converted(mask_->type);
  }
  if (size_) {
    std::vector<int64_t> sizes;
    for (int64_t i = 0; i < batch_; ++i) sizes.insert(sizes.end(), {canvas.width, canvas.height});
    inputs[size_->name] = Tensor::of({batch_, 2}, sizes).converted(size_->type);
  }
  return inputs;
}

}  // namespace pliant::detect
