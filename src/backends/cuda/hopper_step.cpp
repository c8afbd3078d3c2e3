#include "backends/cuda/hopper_step.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cuda/hopper_weights.h"
#include "backends/cuda/library/library_step.h"
#include "backends/cuda/narrow_types.h"
#include "plan/interpret.h"

namespace pliant::cuda {
namespace {

const View& input_of(const Step& step) {
  const auto* conv = std::get_if<Conv>(&step.primitive);
  return conv != nullptr ? conv->input : std::get<MatMul>(step.primitive).a;
}

// As [columns, height, width, channels].
View filter_of(const Step& step) {
  if (const auto* conv = std::get_if<Conv>(&step.primitive)) return conv->weights;
  const View& b = std::get<MatMul>(step.primitive).b;
  return {b.buffer, b.offset, {b.shape[1], 1, 1, b.shape[0]}, {b.strides[1], 0, 0, b.strides[0]}};
}

bool is_fixed(const View& view) {
  const auto is_constant = [](Dim dim) { return dim.is_constant(); };
  return is_constant(view.offset) && std::ranges::all_of(view.shape, is_constant) &&
         std::ranges::all_of(view.strides, is_constant);
}

// A tile has at least 32 columns and starts on a multiple of 8 channels. Smaller groups are merged, with zero weights
// between them.
struct Grouping {
  explicit Grouping(const Step& step) {
    const auto* conv = std::get_if<Conv>(&step.primitive);
    const View filter = filter_of(step);
    groups = conv != nullptr ? conv->groups : 1;
    columns = filter.shape.front().constant() / groups, channels = filter.shape.back().constant();
    merged = std::min(groups, std::max(32 / std::gcd(columns, 32), 8 / std::gcd(channels, 8)));
  }

  int64_t groups, columns, channels, merged;
};

Tensor merge_groups(const Tensor& filter, const Grouping& grouping) {
  if (grouping.merged == 1) return filter;
  Shape shape = filter.shape();
  shape.back() *= grouping.merged;
  Tensor result(filter.type(), shape);
  std::memset(result.data(), 0, result.bytes());
  const int64_t taps = shape[1] * shape[2];
  for (int64_t line = 0; line < shape[0] * taps; ++line) {
    const int64_t place = line / taps / grouping.columns % grouping.merged;
    std::copy_n(static_cast<const uint16_t*>(filter.data()) + line * grouping.channels, grouping.channels,
                static_cast<uint16_t*>(result.data()) + line * shape.back() + place * grouping.channels);
  }
  return result;
}

bool is_beside_reduction(const StepContext& context) {
  const std::vector<Step>& steps = context.plan.steps;
  const auto own = std::ranges::find_if(steps, [&](const Step& step) { return &step == &context.step; });
  if (own == steps.end()) return false;
  return (own != steps.begin() && has_reduction(own[-1])) || (own + 1 != steps.end() && has_reduction(own[1]));
}

void weigh_epilogue(const StepContext& context, GemmProblem& problem) {
  constexpr int kFunctionWork = 8;
  problem.epilogue_bytes = 0, problem.epilogue_work = 2;
  const auto move = [&](BufferId id) {
    const Buffer& buffer = context.plan.buffer(id);
    if (buffer.role != BufferRole::kConstant) problem.epilogue_bytes += static_cast<int>(size_of(buffer.type));
  };
  for (const Store& store : context.step.stores) move(store.place->buffer);
  visit(expressions_of(context.step), [&](const Expr& part) {
    switch (part->op) {
      case Op::kLoad: move(part->buffer); break;
      case Op::kGelu:
      case Op::kGeluTanh:
      case Op::kSigmoid:
      case Op::kTanh:
      case Op::kErf:
      case Op::kExp: problem.epilogue_work += kFunctionWork; break;
      default: problem.epilogue_work += part->args.empty() ? 0 : 1;
    }
  });
}

}  // namespace

bool has_half_constant_weights(const StepContext& context) {
  const Step& step = context.step;
  const auto* conv = std::get_if<Conv>(&step.primitive);
  const bool is_product = std::holds_alternative<MatMul>(step.primitive) && step.shape.size() == 2;
  if (!is_product && (conv == nullptr || conv->strides.size() != 2)) return false;
  const View filter = filter_of(step);
  const DType input = context.plan.buffer(input_of(step).buffer).type;
  const Buffer& weights = context.plan.buffer(filter.buffer);
  return weights.role == BufferRole::kConstant && is_fixed(filter) && is_narrow(weights.type) &&
         (input == weights.type || input == DType::kF32) && operand_type(context.plan, step) == weights.type;
}

HopperStep::HopperStep(const StepContext& context, const Binding& binding) {
  const View& view = input_of(context.step);
  const std::vector<int64_t> shape = binding.values(view.shape), strides = binding.values(view.strides);
  input = context.pointer_to(view, binding);
  input_type = context.plan.buffer(view.buffer).type;
  narrow_type = context.plan.buffer(filter_of(context.step).buffer).type;
  problem.images = shape.front(), problem.channels = shape.back();
  problem.columns = binding.value(context.step.shape.back());
  image_stride = strides.front(), channel_stride = strides.back();
  weigh_epilogue(context, problem);
  problem.beside_norm = is_beside_reduction(context);

  const auto* conv = std::get_if<Conv>(&context.step.primitive);
  if (conv == nullptr) {
    y_stride = x_stride = image_stride;
    return;
  }
  y_stride = strides[1], x_stride = strides[2];
  if (const Grouping grouping(context.step); grouping.merged < grouping.groups) {
    problem.pixel_channels = problem.channels;
    problem.channels = grouping.merged * grouping.channels;
    problem.group_columns = grouping.merged * grouping.columns;
  }
  const auto axis = [&](size_t i) {
    return WindowAxis{shape[i + 1],
                      binding.value(context.step.shape[i + 1]),
                      binding.value(conv->weights.shape[i + 1]),
                      conv->strides[i],
                      conv->dilations[i],
                      binding.value(conv->pads_before[i]),
                      binding.value(conv->pads_after[i])};
  };
  problem.y = axis(0), problem.x = axis(1);
}

bool HopperStep::is_aligned() const {
  const bool is_matrix = y_stride == x_stride * problem.x.input && image_stride == y_stride * problem.y.input;
  return input_type == narrow_type && channel_stride == 1 && input.offset % 16 == 0 && x_stride % 8 == 0 &&
         x_stride >= problem.channels && y_stride > 0 && image_stride > 0 && is_matrix;
}

std::optional<hopper::InputView> HopperStep::input_view() const {
  const int64_t span = std::abs(y_stride) * (problem.y.input - 1) + std::abs(x_stride) * (problem.x.input - 1) +
                       std::abs(channel_stride) * problem.channels;
  if (span > kLargestAxis) return std::nullopt;
  return hopper::InputView{nullptr,
                           image_stride,
                           static_cast<int>(y_stride),
                           static_cast<int>(x_stride),
                           static_cast<int>(channel_stride),
                           static_cast<int>(problem.y.input),
                           static_cast<int>(problem.x.input)};
}

Pointer packed_weights(const StepContext& context, WeightLayout layout) {
  const View view = filter_of(context.step);
  const Grouping grouping(context.step);
  const std::string key =
      fmt::format("{} for Hopper, {} groups, layout {}", key_of(view), grouping.groups, static_cast<int>(layout));
  return context.constants.packed(key, [&plan = context.plan, view, grouping, layout] {
    const Tensor dense = merge_groups(gather_constant(plan, view, plan.buffer(view.buffer).type), grouping);
    const Shape& shape = dense.shape();
    Filter filter{static_cast<const uint16_t*>(dense.data()), shape[0], shape[1], shape[2], shape[3]};
    if (layout == WeightLayout::kFlat) filter = {filter.data, shape[0], 1, 1, shape[1] * shape[2] * shape[3]};
    const std::vector<uint16_t> bits =
        layout == WeightLayout::kStem ? pack_stem_weights(filter) : pack_gemm_weights(filter);
    Tensor packed(dense.type(), {static_cast<int64_t>(bits.size())});
    std::memcpy(packed.data(), bits.data(), packed.bytes());
    return packed;
  });
}

}  // namespace pliant::cuda
