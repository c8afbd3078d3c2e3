// Matrix product and implicit-GEMM convolution with constant weights, for SM90: 16-bit operands, fp32 sums.
//
// A block stays on its multiprocessor and works through many tiles. One warp loads the input and another the weights,
// each into its own ring of shared memory; the second does not wait for the previous kernel. The other warpgroups
// multiply. They form one team, or several that take tiles in turn, so that one's epilogue overlaps another's products.
#pragma once

#include "gemm_epilogue.cuh"

namespace hopper {

template <int kRowBlocks_, int kColumns_, int kGroups_, int kTeams_, int kBlocksPerSm_, int kChunk_, bool kSplit_,
          int kBoundThreads_ = 128 * (kGroups_ * kTeams_ + 1)>
struct GemmTile {
  static constexpr int kRowBlocks = kRowBlocks_;  // of 64 rows, for each warpgroup
  static constexpr int kColumns = kColumns_;
  static constexpr int kGroups = kGroups_;  // warpgroups in a team
  static constexpr int kTeams = kTeams_;
  static constexpr int kBlocksPerSm = kBlocksPerSm_;
  static constexpr int kRowBytes = 2 * kChunk_;
  static constexpr bool kSplit = kSplit_;

  static constexpr int kRows = 64 * kRowBlocks * kGroups;
  static constexpr int kWeightBytes = kColumns * kRowBytes;
  static constexpr int kWorkers = kGroups * kTeams;
  // A launch bound above the block's own threads leaves their share of the registers to other kernels.
  static constexpr int kBoundThreads = kBoundThreads_;

  static constexpr int kLaunchRegisters = 65536 / kBlocksPerSm / kBoundThreads / 8 * 8;
  static constexpr int kLoaderRegisters = kWorkers <= 2 && kWorkers * kBlocksPerSm <= 2 ? 40 : 32;
  static constexpr int kWorkerRegisters = (kLaunchRegisters * (kWorkers + 1) - kLoaderRegisters) / kWorkers / 8 * 8;
  static constexpr int kSpareRegisters = kWorkerRegisters - kRowBlocks * kColumns / 2 - 40;
};

// One party's place in a ring of buffers. Each stage has a barrier for "filled" and one for "free".
struct Ring {
  unsigned barriers, buffers;
  int stages, stage_bytes;
  unsigned filled = barriers, buffer = buffers, parity = 0;

  __device__ __forceinline__ unsigned free() const { return filled + 8; }

  __device__ __forceinline__ void advance() {
    filled += 16, buffer += stage_bytes;
    if (filled == barriers + 16 * stages) filled = barriers, buffer = buffers, parity ^= 1;
  }

  // A block whose partner arrives on these barriers must outlive the last arrival.
  __device__ __forceinline__ void wait_until_unused() {
#pragma unroll 1
    for (int left = stages; left > 0; --left, advance()) mbarrier_wait(free(), parity ^ 1);
  }

  __device__ __forceinline__ void skip(int count) {
    const unsigned place = (filled - barriers) / 16 + count, laps = place / stages, stage = place - laps * stages;
    filled = barriers + 16 * stage, buffer = buffers + stage * stage_bytes;
    parity ^= laps & 1;
  }
};

// The tiles of this block, and its part of their depth. Columns run fastest, so blocks that run together share rows.
template <typename Tile>
struct Schedule {
  const GemmArguments& args;
  int first_tile, tile_step, first_load, end_load;

  __device__ __forceinline__ explicit Schedule(const GemmArguments& args) : args(args) {
    if constexpr (Tile::kSplit) {
      first_tile = quotient(blockIdx.x, args.splits), tile_step = args.tiles;
      first_load = quotient(cluster_rank() * args.loads, args.splits);
      end_load = quotient((cluster_rank() + 1) * args.loads, args.splits);
    } else {
      const int shift = args.share_weights + args.share_input;
      first_tile = blockIdx.x >> shift, tile_step = gridDim.x >> shift;
      first_load = 0, end_load = args.loads;
    }
  }

  // The block's place in its cluster's patch, and the rank of the block at any place.
  __device__ __forceinline__ int down() const { return blockIdx.x & args.share_weights; }
  __device__ __forceinline__ int across() const { return blockIdx.x >> args.share_weights & args.share_input; }
  __device__ __forceinline__ int rank(int down, int across) const { return across << args.share_weights | down; }

  __device__ __forceinline__ int position(int tile) const {
    return ((quotient(tile, args.column_tiles) << args.share_weights) + down()) * Tile::kRows;
  }

  __device__ __forceinline__ int column(int tile) const {
    const int patch = tile - quotient(tile, args.column_tiles) * args.column_tiles.value;
    return ((patch << args.share_input) + across()) * Tile::kColumns;
  }
};

template <typename Tile>
__device__ __forceinline__ void load_input(const TensorMap& map, const GemmArguments& args, Ring ring) {
  constexpr int kChunk = Tile::kRowBytes / 2;
  const Schedule<Tile> schedule(args);
  const unsigned first_line = unsigned(schedule.first_load) / args.loads_x, first_chunk = first_line / args.loads_y;
  const int own_rows = schedule.across() * (Tile::kRows / 2);
  const unsigned short readers = 1 << schedule.rank(schedule.down(), 0) | 1 << schedule.rank(schedule.down(), 1);
  prefetch_tensor_map(map);
  for (int tile = schedule.first_tile; tile < args.tiles; tile += schedule.tile_step) {
    const int position = schedule.position(tile) + own_rows;
    const int line = quotient(position, args.pitch), image = quotient(line, args.lines);
    const int x = (position - line * args.pitch.value) * args.stride_x - args.pad_x;
    const int y = (line - image * args.lines.value) * args.stride_y - args.pad_y;
    int tap_x = schedule.first_load - first_line * args.loads_x, tap_y = first_line - first_chunk * args.loads_y;
    int channel = quotient(schedule.column(tile), args.group_columns) * args.group_channels + first_chunk * kChunk;
    if (tile == schedule.first_tile) wait_for_previous_kernel();
#pragma unroll 1
    for (int load = schedule.first_load; load < schedule.end_load; ++load, ring.advance()) {
      mbarrier_wait(ring.free(), ring.parity ^ 1);
      mbarrier_arrive_expecting(ring.filled, args.input_load_bytes);
      const unsigned target = ring.buffer + own_rows * Tile::kRowBytes;
      const int dx = tap_x * args.dilation_x, dy = tap_y * args.dilation_y;
      if (args.windowed && args.share_input) {
        multicast_windows(target, ring.filled, map, channel, x, y, image, dx, dy, readers);
      } else if (args.windowed) {
        load_windows(target, ring.filled, map, channel, x, y, image, dx, dy);
      } else if (args.share_input) {
        multicast_tile(target, ring.filled, map, channel, position, readers);
      } else {
        load_tile(target, ring.filled, map, channel, position);
      }
      if (++tap_x == args.loads_x) tap_x = 0, ++tap_y;
      if (tap_y == args.loads_y) tap_y = 0, channel += kChunk;
    }
  }
  if (args.share_input) ring.wait_until_unused();
}

template <typename Tile>
__device__ __forceinline__ void load_weights(const GemmArguments& args, Ring ring) {
  const Schedule<Tile> schedule(args);
  const int own_half = schedule.down() * (Tile::kWeightBytes / 2);
  const unsigned short readers = 0b11 << schedule.rank(0, schedule.across());
  for (int tile = schedule.first_tile; tile < args.tiles; tile += schedule.tile_step) {
    const char* source = args.weights + static_cast<long long>(schedule.first_load * args.taps) * args.step_bytes +
                         schedule.column(tile) * Tile::kRowBytes;
#pragma unroll 1
    for (int left = (schedule.end_load - schedule.first_load) * args.taps; left > 0; --left, ring.advance()) {
      mbarrier_wait(ring.free(), ring.parity ^ 1);
      mbarrier_arrive_expecting(ring.filled, Tile::kWeightBytes);
      if (args.share_weights) {
        multicast_bytes(ring.buffer + own_half, ring.filled, source + own_half, Tile::kWeightBytes / 2, readers);
      } else {
        load_bytes(ring.buffer, ring.filled, source, Tile::kWeightBytes);
      }
      source += args.step_bytes;
    }
    if (args.resident_weights) return;
  }
  if (args.share_weights) ring.wait_until_unused();
}

__device__ __forceinline__ void prefetch_constants(const GemmArguments& args) {
  constexpr int kPiece = 2048;
  const int begin = blockIdx.x * args.prefetch_share, end = min(begin + args.prefetch_share, args.prefetch_bytes);
#pragma unroll 1
  for (int at = begin; at < end; at += kPiece) prefetch_to_l2(args.prefetch + at, min(kPiece, end - at));
}

// Multiplies one tile. `on_last_step` runs while the last products are still in flight.
template <typename Tile, typename Action>
__device__ __forceinline__ void multiply(const GemmArguments& args, int loads, int group, Ring& input, Ring& weights,
                                         float (&sums)[Tile::kRowBlocks][Tile::kColumns / 2], Action on_last_step) {
  constexpr int kRowUnits = Tile::kRowBytes / 16;  // descriptors count in 16 bytes
  const unsigned lane = threadIdx.x % 32;

  // A stage is given back one step late, when its products are known to be done. Lanes 0 and 1 tell the blocks that
  // load the weights, and lanes 2 and 3 those that load the input.
  const Schedule<Tile> schedule(args);
  const bool for_weights = lane < 2, is_shared = for_weights ? args.share_weights : args.share_input;
  const bool tells = lane < 4 && (lane % 2 == 0 || is_shared);
  const int loader = for_weights ? schedule.rank(lane, schedule.across()) : schedule.rank(schedule.down(), lane % 2);
  const unsigned to_loader = address_in_block(input.barriers, is_shared ? loader : cluster_rank()) - input.barriers;
  unsigned used_input = 0, used_weights = 0;
  const auto give_back = [&] {
    const unsigned used = for_weights ? used_weights : used_input;
    mbarrier_arrive_in_cluster_if(tells && used != 0, used + to_loader);
  };

#pragma unroll 1
  do {
    unsigned pixels = input.buffer + group * (Tile::kRowBlocks * 64 * Tile::kRowBytes);
    int taps_left = args.taps, line_left = args.taps_x;
    mbarrier_wait(input.filled, input.parity);
#pragma unroll 1
    do {
      const auto a = tile_descriptor<Tile::kRowBytes>(pixels), b = tile_descriptor<Tile::kRowBytes>(weights.buffer);
      mbarrier_wait(weights.filled, weights.parity & ~args.resident_weights);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < kRowUnits; k += 2) {
#pragma unroll
        for (int block = 0; block < Tile::kRowBlocks; ++block) {
          wgmma(sums[block], a + block * 64 * kRowUnits + k, b + k, k > 0 || used_weights != 0);
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      give_back();
      used_input = 0, used_weights = weights.free();
      weights.advance();
      pixels += args.next_tap_bytes;
      if (--line_left == 0) line_left = args.taps_x, pixels += args.next_line_bytes;
    } while (--taps_left > 0);
    used_input = input.free();
    input.advance();
  } while (--loads > 0);
  on_last_step();
  wgmma_wait<0>();
#pragma unroll
  for (auto& block : sums) pin_registers(block);
  give_back();
}

template <typename Tile, typename Epilogue>
__device__ __forceinline__ void work_on_tiles(const GemmArguments& args, const Epilogue& epilogue, int warp, Ring input,
                                              Ring weights) {
  constexpr int kTurnThreads = 2 * 128 * Tile::kGroups;  // the team that leaves the tensor cores, and the next
  const Schedule<Tile> schedule(args);
  const int team = Tile::kTeams > 1 ? warp / (4 * Tile::kGroups) : 0, group = warp / 4 % Tile::kGroups;
  const int first_row = group * Tile::kRowBlocks * 64 + warp % 4 * 16 + threadIdx.x % 32 / 4;
  wait_for_previous_kernel();

  int others = team;  // tiles of other teams that lie before ours in the rings
  for (int tile = schedule.first_tile + team * schedule.tile_step; tile < args.tiles;
       tile += Tile::kTeams * schedule.tile_step) {
    TileWriter<Tile::kRowBlocks, Tile::kColumns, Tile::kSpareRegisters, Epilogue> writer;
#pragma unroll
    for (int i = 0; i < 2 * Tile::kRowBlocks; ++i) {
      writer.rows[i] = output_row(args, schedule.position(tile) + first_row + i / 2 * 64 + i % 2 * 8);
    }
    writer.begin(epilogue, schedule.column(tile), args.columns);
    if (Tile::kTeams > 1 && others > 0) {
      input.skip(others * args.loads);
      weights.skip(others * args.loads * args.taps);
      named_barrier_sync(1 + team, kTurnThreads);
    }
    others = Tile::kTeams - 1;
    float sums[Tile::kRowBlocks][Tile::kColumns / 2];
    multiply<Tile>(args, args.loads, group, input, weights, sums, [&] {
      if (Tile::kTeams > 1 && tile + schedule.tile_step < args.tiles) {
        named_barrier_arrive(1 + (team + 1) % Tile::kTeams, kTurnThreads);
      }
    });
    writer.finish(epilogue, sums);
  }
}

template <typename Tile, typename Epilogue>
__device__ __forceinline__ void work_on_split_tile(const GemmArguments& args, const Epilogue& epilogue, int warp,
                                                   Ring input, Ring weights, unsigned inbox_barrier) {
  static_assert(Tile::kTeams == 1 && Tile::kRowBlocks == 1);
  const Schedule<Tile> schedule(args);
  SplitTileWriter<4 * Tile::kGroups, Tile::kColumns, Epilogue> writer;
  wait_for_previous_kernel();
  writer.begin(epilogue, args, warp, schedule.position(schedule.first_tile), schedule.column(schedule.first_tile));
  float sums[1][Tile::kColumns / 2];
  multiply<Tile>(args, schedule.end_load - schedule.first_load, warp / 4, input, weights, sums, [] {});
  cluster_arrive();  // Once every block is here, the rings' memory is free to serve as the inbox.
  cluster_wait();
  writer.finish(epilogue, args.splits, warp, input.buffers, inbox_barrier, sums[0]);
}

// The body of a kernel with __launch_bounds__(Tile::kBoundThreads, Tile::kBlocksPerSm) and no static shared memory.
template <typename Tile, typename Epilogue>
__device__ __forceinline__ void gemm(const TensorMap& input_map, const GemmArguments& args, const Epilogue& epilogue) {
  extern __shared__ __align__(1024) char shared[];
  // The shuffle keeps the compiler from reading the address out of a slow special register again at every use.
  const unsigned base = __shfl_sync(0xffffffff, shared_address(shared), 0), inbox_barrier = base + 32 * kGemmMaxStages;
  const Ring input{base, base + kGemmBarrierBytes, args.input_stages, args.input_stage_bytes};
  const Ring weights{base + 16 * kGemmMaxStages, input.buffers + input.stages * input.stage_bytes, args.weight_stages,
                     Tile::kWeightBytes};
  const int warp = warp_index();

  let_next_kernel_start();
  if (threadIdx.x <= 4 * kGemmMaxStages) {
    const int readers = 4 * Tile::kGroups
                        << (threadIdx.x >= 2 * kGemmMaxStages ? args.share_weights : args.share_input);
    const int writers = threadIdx.x == 4 * kGemmMaxStages ? 128 * Tile::kGroups : 1;
    mbarrier_init(base + 8 * threadIdx.x, threadIdx.x % 2 ? readers : writers);
    mbarrier_init_fence();
  }
  __syncthreads();
  if (args.share_weights || args.share_input) {
    cluster_arrive();
    cluster_wait();
  }

  if (warp < 4) {
    release_registers<Tile::kLoaderRegisters>();
    if (warp == 0) {
      if (elect_one()) load_input<Tile>(input_map, args, input);
    } else if (warp == 1) {
      if (elect_one()) load_weights<Tile>(args, weights);
    } else if (warp == 2) {
      if (elect_one()) prefetch_constants(args);
    }
    if constexpr (Tile::kSplit) {
      __syncwarp();
      cluster_arrive();
      cluster_wait();
    }
  } else {
    acquire_registers<Tile::kWorkerRegisters>();
    if constexpr (Tile::kSplit) {
      work_on_split_tile<Tile>(args, epilogue, warp - 4, input, weights, inbox_barrier);
    } else {
      work_on_tiles<Tile>(args, epilogue, warp - 4, input, weights);
    }
  }
}

}  // namespace hopper
