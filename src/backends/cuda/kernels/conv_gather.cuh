// Writes a convolution's windows as the rows of a 16-bit matrix, for inputs that the copy engine cannot read: fp32,
// pixels that are not 16-byte aligned, or long strides (a transformer's patches).
#pragma once

#include "gemm_epilogue.cuh"
#include "pack.cuh"

namespace hopper {

template <typename Format, typename Narrow>
__device__ __forceinline__ void gather_windows(const GatherArguments& args) {
  let_next_kernel_start();
  const int run = blockIdx.x * kGatherThreads + threadIdx.x;
  const int row = quotient(run, args.runs_per_row), first = (run - row * args.runs_per_row.value) * 8;
  const int line = quotient(row, args.output_width), image = quotient(line, args.output_height);
  const int left = (row - line * args.output_width.value) * args.stride_x - args.pad_x;
  const int top = (line - image * args.output_height.value) * args.stride_y - args.pad_y;
  wait_for_previous_kernel();
  if (run >= args.runs) return;

  const InputView& input = args.input;
  generated::Gathered<Format, 8> elements;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int tap = quotient(first + i, args.channels), channel = first + i - tap * args.channels.value;
    const int tap_y = quotient(tap, args.filter_width), tap_x = tap - tap_y * args.filter_width.value;
    const unsigned y = top + tap_y * args.dilation_y, x = left + tap_x * args.dilation_x;
    const int offset = y * input.y_stride + x * input.x_stride + channel * input.channel_stride;
    elements.lanes[i].load(generated::Array<Format>{input.data}, image * input.image_stride + offset,
                           first + i < args.depth && y < input.height && x < input.width);
  }
  float values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = elements[i];
  generated::store_pack<8>(generated::Array<Narrow>{args.output}, 8ll * run, values);
}

}  // namespace hopper
