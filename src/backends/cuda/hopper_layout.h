#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "backends/cuda/kernels/gemm_arguments.cuh"

// How a product or a convolution is laid out on the kernel in kernels/gemm_hopper.cuh. Nothing here needs a GPU.
namespace pliant::cuda {

/// One spatial axis of a convolution.
struct WindowAxis {
  int64_t input = 1, output = 1;
  int64_t filter = 1, stride = 1, dilation = 1;
  int64_t pad_before = 0, pad_after = 0;

  int64_t reach() const { return (filter - 1) * dilation; }
  bool is_plain() const { return filter == 1 && stride == 1 && pad_before == 0 && pad_after == 0; }
};

/// A convolution over NHWC. A matrix product is one with as many images of 1 x 1 pixels as it has rows.
struct GemmProblem {
  int64_t images = 1;
  WindowAxis y, x;
  int64_t channels = 0, columns = 0;
  /// If not 0, each `group_columns` columns have `channels` channels of their own, out of `pixel_channels`.
  int64_t group_columns = 0, pixel_channels = 0;
  /// What the epilogue reads and writes for each result, and its arithmetic, in instructions.
  int epilogue_bytes = 2, epilogue_work = 4;
  /// A norm, or another reduction, runs just before or after it.
  bool beside_norm = false;

  int64_t rows() const { return images * y.output * x.output; }
  int64_t taps() const { return y.filter * x.filter; }
  bool is_windowed() const { return !y.is_plain() || !x.is_plain(); }
};

/// The channels in one step of the depth. The packed weights depend on it, so it depends on the channels alone.
inline int gemm_chunk(int64_t channels) { return channels <= 32 ? 32 : 64; }

/// What the kernel is compiled for: the parameters of hopper::GemmTile.
struct GemmTile {
  int row_blocks = 1, columns = 64, groups = 1, teams = 1, blocks_per_sm = 1;
  bool split = false;

  int rows() const { return 64 * row_blocks * groups; }
  int threads() const { return 128 * (groups * teams + 1); }
  bool operator==(const GemmTile&) const = default;
};

/// Which of the filter's taps are served by one load.
enum class TapSharing : uint8_t { kNone, kLine, kWindow };

struct GemmChoice {
  GemmTile tile;
  TapSharing sharing = TapSharing::kNone;
  /// Pairs of blocks load each half of the weights, or of the input, once for both.
  bool share_weights = false, share_input = false;
  int splits = 1;
  /// 2 leaves half of the shared memory to another block, of this kernel or the next.
  int blocks_per_sm = 1;
};

struct GemmLayout {
  GemmChoice choice;
  hopper::GemmArguments arguments{};  // all but the addresses
  int blocks = 0, cluster = 1, shared_bytes = 0;
  int pixels_per_load = 0;
  /// Its blocks leave a quarter of a multiprocessor's shared memory and registers to a norm's. Then either kernel gets
  /// ready while the other runs, which is worth more than a longer ring.
  bool leaves_room = false;
  /// The box of window corners, relative to the input's edges, as an im2col tensor map takes it: x, then y.
  std::array<int, 2> lower_corner{}, upper_corner{};
};

/// Nothing if the choice does not suit the problem, or either is beyond the hardware's limits.
std::optional<GemmLayout> lay_out_gemm(const GemmProblem& problem, const GemmChoice& choice, int multiprocessors);

/// A cluster lies within one group of multiprocessors and takes them in twos, so large clusters leave some idle.
int usable_multiprocessors(int multiprocessors, int cluster);

/// The C++ type of the tile, for the kernel's source.
std::string gemm_tile_type(const GemmTile& tile, int chunk, bool leaves_room = false);

}  // namespace pliant::cuda
