#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/map/block.h"
#include "backends/cpu/map/layout.h"
#include "backends/cpu/tile.h"

// A Program compiled for tiles of rows and columns. Each value is computed only along the directions in which it
// varies, so index arithmetic costs once a row or once a column, and a load of adjacent elements copies nothing.
namespace pliant::cpu {

/// The number of a TileValue, or kNone.
using ValueId = int;
constexpr ValueId kNone = -1;

/// The directions in which a value varies. kAlongLoop is the reduced axis, where a tile does not hold all of it.
enum Direction : uint8_t { kAlongRows = 1, kAlongColumns = 2, kAlongLoop = 4 };

struct TileValue {
  DType type = DType::kF32;
  uint8_t varies = 0;
  /// Its own memory in the scratch, and room for a table of its rows' offsets.
  size_t slot = 0;
  size_t table = 0;

  bool along_rows() const { return (varies & kAlongRows) != 0; }
  bool along_columns() const { return (varies & kAlongColumns) != 0; }
};

/// Elements at base + row_stride * row + column_stride * column + row_offset + column_offset, where both guards hold.
/// The row_ values do not vary along the columns. The column_ values do, and may vary along the rows too.
struct Access {
  BufferId buffer = -1;
  DType storage = DType::kF32;
  int64_t base = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  ValueId row_offset = kNone;
  ValueId column_offset = kNone;
  ValueId row_guard = kNone;
  ValueId column_guard = kNone;
  uint8_t varies = 0;
};

enum class TileOpKind : uint8_t {
  kConstant,
  kRowIndex,  // row / divisor % extent
  kColumnIndex,
  kLoopIndex,
  kResult,
  kLoad,
  kCompute,  // into its slot; or, if it has an access, straight to where that writes whenever it can
  kReduce,   // along the columns, into `out` as it stands
  kStore,
};

struct TileOp {
  TileOpKind kind = TileOpKind::kConstant;
  ValueId out = kNone;
  std::vector<ValueId> in;
  BlockFunction function = nullptr;
  Access access;
  /// For a store: whether the op that computes its value has the same access, and so may have stored it already.
  bool was_placed = false;
  /// A constant's value, or what a float32 load gives in a row whose guard is false.
  alignas(8) std::array<std::byte, 8> constant{};
  int64_t divisor = 1;
  int64_t extent = 1;
};

struct Segment {
  std::vector<TileOp> ops;
  /// Whether it runs once for each stretch of the reduced axis.
  bool loops = false;
};

struct TileCode {
  std::vector<TileValue> values;
  std::vector<Segment> segments;
  /// The largest tile.
  int64_t rows = 1;
  int64_t columns = 1;
  /// The length of the reduced axis. A loop takes it a tile's columns at a time, or else one index at a time.
  int64_t loop_extent = 0;
  bool loops_over_columns = false;

  /// Places in the scratch.
  size_t operands = 0;
  size_t row_starts = 0;

  size_t scratch_bytes = 0;
};

TileCode compile_tiles(const Layout& layout, int64_t rows, int64_t columns);
/// Gives every value its place in the scratch.
void assign_slots(TileCode& code);

/// Runs a tile no larger than the code was compiled for.
void run_tile(const TileCode& code, const Tile& tile, const Frame& frame, std::byte* scratch);

}  // namespace pliant::cpu
