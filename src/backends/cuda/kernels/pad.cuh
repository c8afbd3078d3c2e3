// Copies a channels-last tensor into the type and the zero padding that a library needs.
#pragma once

#include "direct_arguments.cuh"
#include "pack.cuh"

namespace generated {

template <typename From, typename To, bool kPads>
PLIANT_INLINE void pad_and_convert(const PadArguments& args) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const Int64 item = Int64(blockIdx.x) * kDirectThreads + threadIdx.x;
  if (item >= args.count) return;
  Int64 position = item;
  bool inside = true;
  if constexpr (kPads) {
    Int64 rest = item / args.channels, stride = args.channels;
    position = item % args.channels;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
      const int place = rest % args.output_size[axis] - args.pad[axis];
      rest /= args.output_size[axis];
      inside &= place >= 0 && place < args.input_size[axis];
      position += place * stride;
      stride *= args.input_size[axis];
    }
    position += rest * stride;
  }
  Pack<From, 1> element;
  element.load(Array<From>{args.input}, position, inside);
  const typename To::Value value = element[0];
  store_pack<1>(Array<To>{args.output}, item, &value);
}

}  // namespace generated
