// Convolution of a picture with at most four channels, for SM90. The input may have any strides, and 32 or 16 bits.
//
// Such pixels are too short for the copy engine. A block converts a patch of them to four 16-bit channels in shared
// memory, and each product then takes four neighbouring taps as its depth: one pixel for each lane of a quad.
#pragma once

#include "gemm_epilogue.cuh"

namespace hopper {

template <int kFilterHeight_, int kFilterWidth_, int kStrideY_, int kStrideX_, int kColumns_>
struct StemTile {
  static constexpr int kFilterHeight = kFilterHeight_, kFilterWidth = kFilterWidth_;
  static constexpr int kStrideY = kStrideY_, kStrideX = kStrideX_;
  static constexpr int kColumns = kColumns_;

  static constexpr int kQuads = (kFilterWidth + 3) / 4;
  static constexpr int kProducts = kFilterHeight * kQuads;
  static constexpr int kSteps = (kProducts + 3) / 4;  // the weights come in steps of 64
  static constexpr int kStepBytes = kColumns * 128;
  static constexpr int kPatchWidth = (kStemTileWidth - 1) * kStrideX + kFilterWidth;
  static constexpr int kPatchPixels = ((kStemTileHeight - 1) * kStrideY + kFilterHeight) * kPatchWidth;
  static constexpr int kPixelsPerThread = (kPatchPixels + 127) / 128;
};

__device__ __forceinline__ unsigned pack_channels(float low, float high) {
  unsigned pair;
  asm("cvt.rn." PLIANT_MMA_TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ unsigned pack_channels(unsigned short low, unsigned short high) { return low | high << 16; }

struct StemPlace {
  int image, y, x;  // of the tile's first output
};

template <typename Tile>
__device__ __forceinline__ StemPlace stem_place(const StemArguments& args, int tile) {
  const int line = quotient(tile, args.tiles_x), image = quotient(line, args.tiles_y);
  return {image, (line - image * args.tiles_y.value) * kStemTileHeight,
          (tile - line * args.tiles_x.value) * kStemTileWidth};
}

template <typename Tile, int kChannels, typename Input>
__device__ __forceinline__ void read_patch(const StemArguments& args, StemPlace place,
                                           Input (&pixels)[Tile::kPixelsPerThread][4]) {
  const Input* image = reinterpret_cast<const Input*>(args.input.data) + place.image * args.input.image_stride;
#pragma unroll
  for (int i = 0; i < Tile::kPixelsPerThread; ++i) {
    const unsigned pixel = threadIdx.x + 128 * i;
    const unsigned y = place.y * Tile::kStrideY - args.pad_y + pixel / Tile::kPatchWidth;
    const unsigned x = place.x * Tile::kStrideX - args.pad_x + pixel % Tile::kPatchWidth;
    const bool inside = pixel < Tile::kPatchPixels && y < args.input.height && x < args.input.width;
    const int offset = y * args.input.y_stride + x * args.input.x_stride;
#pragma unroll
    for (int c = 0; c < 4; ++c)
      pixels[i][c] = c < kChannels && inside ? image[offset + c * args.input.channel_stride] : 0;
  }
}

// The body of a kernel of 128 threads. `Input` is float, or unsigned short for 16 bits. blockIdx.y picks the columns.
template <typename Tile, int kChannels, typename Input, typename Epilogue>
__device__ __forceinline__ void stem(const StemArguments& args, const Epilogue& epilogue) {
  extern __shared__ __align__(1024) char shared[];
  auto* const patch = reinterpret_cast<uint2*>(shared + Tile::kSteps * Tile::kStepBytes);
  const unsigned weights = shared_address(shared), barrier = shared_address(patch + Tile::kPatchPixels);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;

  let_next_kernel_start();
  if (threadIdx.x == 0) {
    mbarrier_init(barrier, 1);
    mbarrier_init_fence();
    mbarrier_arrive_expecting(barrier, Tile::kSteps * Tile::kStepBytes);
    for (int step = 0; step < Tile::kSteps; ++step) {
      load_bytes(weights + step * Tile::kStepBytes, barrier,
                 args.weights + step * args.step_bytes + blockIdx.y * Tile::kStepBytes, Tile::kStepBytes);
    }
  }
  wait_for_previous_kernel();

  Input pixels[Tile::kPixelsPerThread][4];
  read_patch<Tile, kChannels>(args, stem_place<Tile>(args, blockIdx.x), pixels);
  for (int tile = blockIdx.x; tile < args.tiles; tile += gridDim.x) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Tile::kPixelsPerThread; ++i) {
      const int pixel = threadIdx.x + 128 * i;
      if (pixel < Tile::kPatchPixels) {
        patch[pixel] = {pack_channels(pixels[i][0], pixels[i][1]), pack_channels(pixels[i][2], pixels[i][3])};
      }
    }
    __syncthreads();
    // The next patch travels while this one is multiplied.
    if (tile + gridDim.x < args.tiles)
      read_patch<Tile, kChannels>(args, stem_place<Tile>(args, tile + gridDim.x), pixels);
    mbarrier_wait(barrier, 0);

    const StemPlace place = stem_place<Tile>(args, tile);
    TileWriter<1, Tile::kColumns, 16, Epilogue> writer;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int y = place.y + warp, x = place.x + lane / 4 + 8 * half;
      const bool inside = y < args.output_height && x < args.output_width;
      writer.rows[half] = inside ? (place.image * args.output_height + y) * args.output_width + x : -1;
    }
    writer.begin(epilogue, blockIdx.y * Tile::kColumns, args.columns);

    const uint2* corner = patch + warp * Tile::kStrideY * Tile::kPatchWidth + lane / 4 * Tile::kStrideX;
    unsigned windows[Tile::kProducts][4];
#pragma unroll
    for (int i = 0; i < Tile::kProducts; ++i) {
      const int tap_x = i % Tile::kQuads * 4 + lane % 4;
      const uint2* tap = corner + i / Tile::kQuads * Tile::kPatchWidth + tap_x;
      uint2 upper = {}, lower = {};
      if (tap_x < Tile::kFilterWidth) upper = tap[0], lower = tap[8 * Tile::kStrideX];
      windows[i][0] = upper.x, windows[i][1] = lower.x, windows[i][2] = upper.y, windows[i][3] = lower.y;
    }
    float sums[1][Tile::kColumns / 2];
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < Tile::kProducts; ++i) {
      wgmma(sums[0], windows[i], tile_descriptor<128>(weights) + (i / 4 * Tile::kStepBytes / 16 + i % 4 * 2), i > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(sums[0]);
    writer.finish(epilogue, sums);
  }
}

}  // namespace hopper
