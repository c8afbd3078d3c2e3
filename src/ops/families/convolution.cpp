#include "ops/families/convolution.h"

#include <algorithm>
#include <numeric>

#include "ops/registry.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

/// Up to this many channels, a convolution that cuts a picture into patches runs better as a matrix product.
constexpr int64_t kPictureChannels = 4;

Value channels_last(Tracer& tracer, const Value& x) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), size_t{0});
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return transpose(tracer, x, order);
}

Value channels_first(Tracer& tracer, const Value& x) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), size_t{0});
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return transpose(tracer, x, order);
}

/// The weights' shape, with every size a constant.
Dims fixed_shape(Tracer& tracer, const Value& x, const Value& weights) {
  if (x.rank() < 3) fail("'{}' has {} axes, where at least 3 are needed", x.name, x.rank());
  if (weights.rank() != x.rank()) fail("'{}' has {} axes, but the weights have {}", x.name, x.rank(), weights.rank());
  if (x.rank() > 5) fail_unsupported("more than 3 spatial axes");
  Dims shape;
  for (const Dim size : weights.shape) shape.emplace_back(tracer.decide(size));
  return shape;
}

Value fixed_weights(OpContext& op) {
  expect_same_type(op.input(0), op.input(1));
  return reshape(op.tracer, op.input(1), fixed_shape(op.tracer, op.input(0), op.input(1)));
}

Window window_of(const OpContext& op, const Dims& weights) {
  std::vector<int64_t> kernel;
  for (size_t axis = 2; axis < weights.size(); ++axis) kernel.push_back(weights[axis].constant());
  return {op, kernel, kernel.size()};
}

int64_t group_count(const OpContext& op, Dim channels) {
  const int64_t groups = op.integer("group", 1);
  if (groups < 1 || mod(channels, groups) != 0) fail("{} channels cannot form {} groups", channels.constant(), groups);
  return groups;
}

void require_bias(OpContext& op, Dim channels) {
  if (!op.has_input(2)) return;
  if (op.input(2).rank() != 1) fail("its bias has {} axes, not 1", op.input(2).rank());
  op.tracer.require_equal(op.input(2).size(0), {channels}, "needs a bias for each output channel");
}

Expr with_bias(const OpContext& op, const Expr& sum, Dim channel) {
  return op.has_input(2) ? sum + op.input(2).at({channel}) : sum;
}

/// Whether the kernel's places tile the picture, with no overlap and no gap.
bool tiles(const Window& window) {
  const auto all_are = [](const auto& values, int64_t wanted) {
    return std::all_of(values.begin(), values.end(), [&](const auto& value) { return value == wanted; });
  };
  return window.kernel == window.strides && !all_are(window.kernel, 1) && all_are(window.dilations, 1) &&
         all_are(window.before, 0) && all_are(window.after, 0);
}

/// `x` is [N, C, spatial...] and `weights` [O, C / groups, kernel...].
Value convolve(OpContext& op, const Value& x, const Value& weights, const Window& window, int64_t groups,
               const Dims& sizes) {
  Tracer& tracer = op.tracer;
  Conv conv{{}, {}, window.strides, window.dilations, window.before, window.after, groups};
  Value input = channels_last(tracer, x);
  Value kernel = channels_last(tracer, weights);
  const Dims shape = joined(joined({x.shape[0]}, sizes), {weights.shape[0]});
  const auto with_unit_height = [&](Dims dims) {
    if (window.rank() == 1) dims.insert(dims.begin() + 1, 1);
    return dims;
  };
  if (window.rank() == 1) {
    conv = {{},    {}, {1, window.strides[0]}, {1, window.dilations[0]}, {0, window.before[0]}, {0, window.after[0]},
            groups};
  }
  Dims input_shape = input.shape;
  input_shape.back() = weights.shape[1] * groups;
  input = tracer.map(x.type, input_shape, [&](const Dims& i) { return input.at(i); });
  const Value result = tracer.primitive(
      x.type, with_unit_height(shape),
      {reshape(tracer, input, with_unit_height(input.shape)), reshape(tracer, kernel, with_unit_height(kernel.shape))},
      [&](const std::vector<View>& views) {
        conv.input = views[0];
        conv.weights = views[1];
        return conv;
      },
      [&](const Expr& sum, const Dims& i) { return with_bias(op, sum, i.back()); });
  return channels_first(tracer, reshape(tracer, result, shape));
}

Value multiply_patches(OpContext& op, const Value& x, const Value& weights, const Dims& sizes) {
  Tracer& tracer = op.tracer;
  const Dims patch = slice_of(weights.shape, 1, weights.rank());
  const Value patches = tracer.map(x.type, joined(joined({x.shape[0]}, sizes), {product(patch)}), [&](const Dims& i) {
    Dims source = joined({i[0]}, unravel(i.back(), patch));
    for (size_t axis = 2; axis < source.size(); ++axis) source[axis] = source[axis] + i[axis - 1] * weights.shape[axis];
    return x.at(source);
  });
  const Value sums =
      matmul(tracer, patches, swap_last_axes(tracer, reshape(tracer, weights, {weights.shape[0], product(patch)})));
  return channels_first(
      tracer, tracer.map(x.type, sums.shape, [&](const Dims& i) { return with_bias(op, sums.at(i), i.back()); }));
}

Outputs convolution(OpContext& op) {
  const Value weights = fixed_weights(op);
  const Value& x = op.input(0);
  const Convolution conv(op, x, op.input(1));
  require_bias(op, weights.shape[0]);
  if (conv.groups == 1 && tiles(conv.window) && conv.inputs_each <= kPictureChannels)
    return {multiply_patches(op, x, weights, conv.places())};
  return {convolve(op, x, weights, conv.window, conv.groups, conv.places())};
}

/// Each input pixel gives one block of output pixels, so it is a matrix product and a shuffle.
Value multiply_into_blocks(OpContext& op, const Value& x, const Value& weights, const Dims& sizes) {
  Tracer& tracer = op.tracer;
  const Dims block = joined(slice_of(weights.shape, 2, weights.rank()), {weights.shape[1]});
  const Value sums = matmul(tracer, channels_last(tracer, x),
                            reshape(tracer, channels_last(tracer, weights), {weights.shape[0], product(block)}));
  return tracer.map(x.type, joined({x.shape[0], weights.shape[1]}, sizes), [&](const Dims& i) {
    Dims pixel{i[0]};
    Dims inside;
    for (size_t axis = 2; axis < i.size(); ++axis) {
      pixel.push_back(floor_div(i[axis], weights.shape[axis]));
      inside.push_back(mod(i[axis], weights.shape[axis]));
    }
    return with_bias(op, sums.at(joined(pixel, {ravel(joined(inside, {i[1]}), block)})), i[1]);
  });
}

/// The general case: a plain convolution with the flipped kernel, over the input spread out with zeros.
Value convolve_spread(OpContext& op, const Value& x, const Value& weights, Window window, int64_t groups,
                      const Dims& sizes) {
  Dims shape{x.shape[0], weights.shape[0]};
  for (size_t axis = 0; axis < window.rank(); ++axis) shape.push_back(sizes[axis] + window.reach(axis) - 1);
  const Value spread = op.tracer.map(x.type, shape, [&](Dims i) {
    Dim is_pixel = 1;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const Dim position = i[axis + 2] + window.before[axis] - (window.reach(axis) - 1);
      i[axis + 2] = floor_div(position, window.strides[axis]);
      is_pixel = both(both(is_pixel, equal(mod(position, window.strides[axis]), 0)),
                      both(less_equal(0, position), less(i[axis + 2], x.shape[axis + 2])));
    }
    return x.at(i, is_pixel);
  });
  const Dim inputs_each = floor_div(weights.shape[0], groups);
  const Value flipped = op.tracer.map(
      x.type, joined({weights.shape[1] * groups, inputs_each}, slice_of(weights.shape, 2, weights.rank())),
      [&](const Dims& i) {
        Dims source{floor_div(i[0], weights.shape[1]) * inputs_each + i[1], mod(i[0], weights.shape[1])};
        for (size_t axis = 2; axis < i.size(); ++axis) source.push_back(weights.shape[axis] - 1 - i[axis]);
        return weights.at(source);
      });
  window.strides.assign(window.rank(), 1);
  window.before = window.after = Dims(window.rank(), 0);
  return convolve(op, spread, flipped, window, groups, sizes);
}

Outputs transposed_convolution(OpContext& op) {
  const Value weights = fixed_weights(op);
  const Value& x = op.input(0);
  const int64_t groups = group_count(op, weights.shape[0]);
  op.tracer.require_equal(x.size(1), op.input(1).size(0), "needs as many input channels as its weights have");
  require_bias(op, weights.shape[1] * groups);
  Window window = window_of(op, weights.shape);
  const std::vector<int64_t> none(window.rank(), 0);
  const std::vector<int64_t> extra = op.integers("output_padding", none);
  const std::vector<int64_t> wanted = op.integers("output_shape");
  if (extra.size() != window.rank() || (!wanted.empty() && wanted.size() < window.rank()))
    fail("its output sizes do not fit its kernel");

  Dims sizes;
  bool is_whole = groups == 1 && tiles(window) && x.shape[1] == weights.shape[0];
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim size = x.shape[axis + 2];
    const Dim full = (size - 1) * window.strides[axis] + window.reach(axis) + extra[axis];
    Dim result = full - window.before[axis] - window.after[axis];
    if (!wanted.empty() || window.auto_pad.starts_with("SAME")) {
      result = wanted.empty() ? size * window.strides[axis] : wanted[wanted.size() - window.rank() + axis];
      window.share_padding(axis, max(full - result, 0), window.auto_pad == "SAME_UPPER");
    }
    if (!wanted.empty()) {
      // Less than one stride may be added at the end.
      const Dim most = full - extra[axis] + window.strides[axis] - 1;
      op.tracer.require_at_least({most, x.name, static_cast<int>(axis + 2)}, {result},
                                 fmt::format("must enlarge axis {} enough to fill its output_shape", axis + 2));
    }
    op.tracer.require_at_least({result, x.name, static_cast<int>(axis + 2)}, {1},
                               fmt::format("crops axis {}, and something must be left", axis + 2));
    op.tracer.note_positive(result);
    is_whole = is_whole && result == size * window.strides[axis] && window.before[axis] == 0;
    sizes.push_back(result);
  }
  return {is_whole ? multiply_into_blocks(op, x, weights, sizes)
                   : convolve_spread(op, x, weights, window, groups, sizes)};
}

}  // namespace

Convolution::Convolution(OpContext& op, const Value& x, const Value& weights)
    : window(window_of(op, fixed_shape(op.tracer, x, weights))),
      groups(group_count(op, op.tracer.decide(weights.shape[0]))),
      inputs_each(op.tracer.decide(weights.shape[1])),
      outputs_each(op.tracer.decide(weights.shape[0]) / groups) {
  op.tracer.require_equal(x.size(1), {inputs_each * groups, weights.name, 1},
                          "needs as many input channels as its weights have");
  shape = joined({x.shape[0], outputs_each * groups}, window.slide_over(op, x));
}

Value Convolution::multiply_windows(Tracer& tracer, const Value& weights, const Pixel& pixel,
                                    const Multiplier& multiply) const {
  const Dims front = groups == 1 ? Dims{} : Dims{groups};
  const Dims rows = joined({shape[0]}, places());
  const Dims terms = joined(kernel(), {inputs_each});
  const auto group_at = [&](const Dims& i) { return front.empty() ? 0 : i[0]; };
  const Value windows = tracer.map(weights.type, joined(joined(front, rows), terms), [&](const Dims& i) {
    const size_t taps = front.size() + rows.size();
    return pixel(i[front.size()], group_at(i) * inputs_each + i.back(), slice_of(i, front.size() + 1, taps),
                 slice_of(i, taps, i.size() - 1));
  });
  const Value matrix = tracer.map(weights.type, joined(joined(front, terms), {outputs_each}), [&](const Dims& i) {
    return weights.at(
        joined({group_at(i) * outputs_each + i.back(), i[i.size() - 2]}, slice_of(i, front.size(), i.size() - 2)));
  });
  const Value sums = multiply(tracer, reshape(tracer, windows, joined(front, {product(rows), product(terms)})),
                              reshape(tracer, matrix, joined(front, {product(terms), outputs_each})));
  return tracer.map(sums.type, shape, [&](const Dims& i) {
    const Dim row = ravel(joined({i[0]}, slice_of(i, 2, i.size())), rows);
    return sums.at(joined(Dims(front.size(), floor_div(i[1], outputs_each)), {row, mod(i[1], outputs_each)}));
  });
}

void add_convolution_operators(Registry& registry) {
  registry["Conv"] = convolution;
  registry["ConvTranspose"] = transposed_convolution;
}

}  // namespace pliant
