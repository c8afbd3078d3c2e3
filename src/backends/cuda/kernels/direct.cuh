// Products and convolutions by plain loops, for any strides and types. A thread sums eight columns of one row.
#pragma once

#include "direct_arguments.cuh"
#include "pack.cuh"
#include "reduce.cuh"

namespace generated {

// Eight elements, `stride` apart, of which the first `count` exist.
template <bool kPacked, typename Format, typename Sum>
PLIANT_INLINE void read_run(Array<Format> array, Int64 position, Int64 stride, int count, Sum (&run)[8]) {
  if constexpr (kPacked) {
    Pack<Format, 8> pack;
    pack.load(array, position, count > 0);
#pragma unroll
    for (int i = 0; i < 8; ++i) run[i] = pack[i];
  } else {
    Gathered<Format, 8> gathered;
#pragma unroll
    for (int i = 0; i < 8; ++i) gathered.lanes[i].load(array, position + i * stride, i < count);
#pragma unroll
    for (int i = 0; i < 8; ++i) run[i] = gathered[i];
  }
}

struct MatrixStarts {
  Int64 a, b;
};

PLIANT_INLINE MatrixStarts find_matrix(const ProductArguments& args, unsigned matrix) {
  MatrixStarts starts = {};
#pragma unroll 1
  for (int axis = 0; axis < args.batch_axes; ++axis) {
    const unsigned index = matrix % args.batch[axis].extent;
    matrix /= args.batch[axis].extent;
    starts.a += index * args.batch[axis].a_stride;
    starts.b += index * args.batch[axis].b_stride;
  }
  return starts;
}

// kSplit neighbouring threads share the depth.
template <typename A, typename B, Reading kReadA, Reading kReadB, int kSplit, typename Epilogue>
PLIANT_INLINE void direct_product(const ProductArguments& args, const Epilogue& epilogue) {
  using Sum = typename Epilogue::Sum;
  using Team = Teams<kSplit, kDirectThreads / kSplit, false>;
  let_next_kernel_start();
  const unsigned runs = (args.columns + 7) / 8, item = blockIdx.x * Team::kTeams + Team::team();
  const bool inside = item / runs < args.all_rows;
  const int row = inside ? item / runs : 0, column = item % runs * 8;

  const MatrixStarts starts = find_matrix(args, row / args.rows);
  const Int64 a = starts.a + row % args.rows * args.a_row_stride, b = starts.b + column * args.b_column_stride;

  wait_for_previous_kernel();
  const auto column_operands = epilogue.load_column(column);
  const auto element_operands = epilogue.load(row, column);
  const int columns = args.columns - column;
  Sum sums[8] = {};
  for (int k = Team::member() * 8; k < args.depth; k += kSplit * 8) {
    const int depth = args.depth - k;
    Sum left[8], right[8][8];
    read_run<kReadA == kAlongDepth>(Array<A>{args.a}, a + k * args.a_depth_stride, args.a_depth_stride, depth, left);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if constexpr (kReadB == kAlongDepth) {
        read_run<true>(Array<B>{args.b}, b + i * args.b_column_stride + k, 1, i < columns ? 8 : 0, right[i]);
      } else {
        read_run<kReadB == kAlongColumns>(Array<B>{args.b}, b + (k + i) * args.b_depth_stride, args.b_column_stride,
                                          i < depth ? columns : 0, right[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[j] += left[i] * (kReadB == kAlongDepth ? right[j][i] : right[i][j]);
    }
  }
  Team::reduce(sums, [](Sum x, Sum y) { return x + y; });
  if (inside && Team::member() == 0) epilogue.store(row, column, sums, column_operands, element_operands);
}

template <typename Input, typename Weight, typename Epilogue>
PLIANT_INLINE void direct_conv(const ConvArguments& args, const Epilogue& epilogue) {
  using Sum = typename Epilogue::Sum;
  let_next_kernel_start();
  wait_for_previous_kernel();
  const unsigned runs = (args.output_channels + 7) / 8, item = blockIdx.x * kDirectThreads + threadIdx.x;
  const int pixel = item / runs, column = item % runs * 8;
  if (pixel >= args.pixels) return;

  int corner[3], image = pixel;
#pragma unroll
  for (int axis = 2; axis >= 0; --axis) {
    corner[axis] = image % args.output_size[axis] * args.stride[axis] - args.pad[axis];
    image /= args.output_size[axis];
  }
  const int taps = args.kernel[0] * args.kernel[1] * args.kernel[2];
  int first_input[8];
  Int64 filter[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int channel = min(column + i, args.output_channels - 1);
    first_input[i] = channel / args.group_outputs * args.group_inputs;
    filter[i] = Int64(channel) * taps * args.group_inputs;
  }

  Sum sums[8] = {};
  for (int tap = 0; tap < taps; ++tap) {
    const int offset[3] = {tap / args.kernel[2] / args.kernel[1], tap / args.kernel[2] % args.kernel[1],
                           tap % args.kernel[2]};
    Int64 position = image;
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const int place = corner[axis] + offset[axis] * args.dilation[axis];
      inside &= place >= 0 && place < args.input_size[axis];
      position = position * args.input_size[axis] + place;
    }
    if (!inside) continue;
#pragma unroll 1
    for (int channel = 0; channel < args.group_inputs; ++channel) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        Pack<Input, 1> input;
        Pack<Weight, 1> weight;
        input.load(Array<Input>{args.input}, position * args.input_channels + first_input[i] + channel, true);
        weight.load(Array<Weight>{args.weights}, filter[i] + tap * args.group_inputs + channel, true);
        sums[i] += Sum(input[0]) * Sum(weight[0]);
      }
    }
  }
  epilogue.store(pixel, column, sums, epilogue.load_column(column), epilogue.load(pixel, column));
}

}  // namespace generated
