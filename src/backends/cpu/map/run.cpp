#include <algorithm>
#include <cstring>

#include "backends/cpu/map/tile_code.h"
#include "backends/cpu/map/transfer.h"

namespace pliant::cpu {
namespace {

/// The size of a compute type.
constexpr int64_t bytes_of(DType type) { return type == DType::kF32 ? 4 : (type == DType::kBool ? 1 : 8); }

class TileRunner {
 public:
  TileRunner(const TileCode& code, const Tile& tile, const Frame& frame, std::byte* scratch)
      : code_(code),
        tile_(tile),
        frame_(frame),
        scratch_(scratch),
        operands_(place_in<Operand>(scratch, code.operands)) {}

  void run() {
    for (const Segment& segment : code_.segments) {
      if (!segment.loops) {
        run(segment);
      } else if (code_.loops_over_columns) {
        for (tile_.first_column = 0; tile_.first_column < code_.loop_extent; tile_.first_column += code_.columns) {
          tile_.columns = std::min(code_.columns, code_.loop_extent - tile_.first_column);
          run(segment);
        }
      } else {
        for (loop_index_ = 0; loop_index_ < code_.loop_extent; ++loop_index_) run(segment);
      }
    }
  }

 private:
  void run(const Segment& segment) {
    for (const TileOp& op : segment.ops) {
      switch (op.kind) {
        case TileOpKind::kConstant:
          operands_[op.out] = {.base = const_cast<std::byte*>(op.constant.data()), .broadcast = true};
          break;
        case TileOpKind::kRowIndex: index_rows(op); break;
        case TileOpKind::kColumnIndex: index_columns(op); break;
        case TileOpKind::kLoopIndex: *use_slot(op.out).row<int64_t>(0) = loop_index_; break;
        case TileOpKind::kResult:
          operands_[op.out] = {.base = reinterpret_cast<std::byte*>(tile_.results),
                               .stride = tile_.results_stride * bytes_of(DType::kF32)};
          break;
        case TileOpKind::kLoad: load(op); break;
        case TileOpKind::kCompute: compute(op); break;
        case TileOpKind::kReduce:
          op.function(
              {.rows = tile_.rows, .columns = tile_.columns, .out = operands_[op.out], .in = {operands_[op.in[0]]}});
          break;
        case TileOpKind::kStore: store(op); break;
      }
    }
  }

  /// Puts a value in its own memory. Rows start on whole vectors, unless they are shorter than one.
  Operand& use_slot(ValueId id) {
    const TileValue& value = code_.values[id];
    const int64_t pitch =
        !value.along_columns() ? 1 : (tile_.columns < 16 ? tile_.columns : round_up(tile_.columns, 16));
    return operands_[id] = {.base = scratch_ + value.slot,
                            .stride = value.along_rows() ? pitch * bytes_of(value.type) : 0,
                            .broadcast = !value.along_columns()};
  }

  void index_rows(const TileOp& op) {
    auto* out = use_slot(op.out).row<int64_t>(0);
    int64_t index = 0;
    int64_t within = 0;
    // Rows mostly follow one another, and then counting saves the divisions.
    for (int64_t r = 0, next = -1; r < tile_.rows; ++r, ++next) {
      if (tile_.row_number(r) != next) {
        next = tile_.row_number(r);
        within = next % op.divisor;
        index = next / op.divisor % op.extent;
      } else if (++within == op.divisor) {
        within = 0;
        if (++index == op.extent) index = 0;
      }
      out[r] = index;
    }
  }

  void index_columns(const TileOp& op) {
    auto* out = use_slot(op.out).row<int64_t>(0);
    for (int64_t c = 0; c < tile_.columns; ++c) out[c] = tile_.first_column + c;
  }

  /// Whether an access is a plain strided block, so that it needs no table of rows.
  bool is_block(const Access& access) const {
    const auto is_fixed = [&](ValueId id) { return id == kNone || !code_.values[id].along_rows(); };
    return access.column_stride == 1 && access.column_offset == kNone && access.column_guard == kNone &&
           access.row_guard == kNone && is_fixed(access.row_offset) &&
           (tile_.row_numbers == nullptr || access.row_stride == 0) && access.storage == compute_type(access.storage) &&
           access.storage != DType::kBool;
  }

  std::byte* buffer_of(const Access& access) const {
    return static_cast<std::byte*>(frame_.buffers[static_cast<size_t>(access.buffer)]);
  }

  Operand block_of(const Access& access) const {
    int64_t start = access.base + access.row_stride * tile_.first_row + tile_.first_column;
    if (access.row_offset != kNone) start += *operands_[access.row_offset].row<int64_t>(0);
    const int64_t bytes = bytes_of(access.storage);
    return {.base = buffer_of(access) + start * bytes, .stride = access.row_stride * bytes};
  }

  Places places_of(const Access& access, uint8_t varies) const {
    const auto operand = [&](ValueId id) { return id == kNone ? nullptr : &operands_[id]; };
    const int64_t rows = (varies & kAlongRows) != 0 ? tile_.rows : 1;
    auto* starts = place_in<int64_t>(scratch_, code_.row_starts);
    const int64_t base = access.base + access.column_stride * tile_.first_column;
    for (int64_t r = 0; r < rows; ++r) starts[r] = base + access.row_stride * tile_.row_number(r);
    if (const Operand* offset = operand(access.row_offset)) {
      for (int64_t r = 0; r < rows; ++r) starts[r] += *offset->row<int64_t>(r);
    }
    if (const Operand* guard = operand(access.row_guard)) {
      for (int64_t r = 0; r < rows; ++r) starts[r] = *guard->row<uint8_t>(r) != 0 ? starts[r] : kSkippedRow;
    }
    return {.buffer = buffer_of(access),
            .storage = access.storage,
            .rows = rows,
            .columns = (varies & kAlongColumns) != 0 ? tile_.columns : 1,
            .starts = starts,
            .column_stride = access.column_stride,
            .offsets = operand(access.column_offset),
            .guard = operand(access.column_guard)};
  }

  /// Makes value `id` the buffer's own rows, if they are plain arrays. A skipped row becomes that row of `spare`.
  bool point_into_buffer(ValueId id, const Places& places, const Operand& spare) {
    int64_t shift = 0;
    if (!has_plain_rows(places, shift)) return false;
    const TileValue& value = code_.values[id];
    auto* table = place_in<int64_t>(scratch_, value.table);
    for (int64_t r = 0; r < places.rows; ++r) {
      table[r] = places.starts[r] == kSkippedRow ? spare.row<std::byte>(r) - places.buffer
                                                 : (places.starts[r] + shift) * bytes_of(value.type);
    }
    operands_[id] = value.along_rows() ? Operand{.base = places.buffer, .offsets = table}
                                       : Operand{.base = places.buffer + table[0]};
    return true;
  }

  void load(const TileOp& op) {
    if (is_block(op.access)) {
      operands_[op.out] = block_of(op.access);
      return;
    }
    const Places places = places_of(op.access, op.access.varies);
    const Operand slot = use_slot(op.out);
    if (slot.broadcast || !point_into_buffer(op.out, places, slot)) gather(places, slot);
    for (int64_t r = 0; op.access.row_guard != kNone && r < places.rows; ++r) {
      if (places.starts[r] == kSkippedRow) fill_row(op, slot.row<std::byte>(r), places.columns);
    }
  }

  void fill_row(const TileOp& op, std::byte* row, int64_t columns) const {
    const DType type = code_.values[op.out].type;
    if (type != DType::kF32) {
      std::memset(row, 0, static_cast<size_t>(columns * bytes_of(type)));
      return;
    }
    float value = 0;
    std::memcpy(&value, op.constant.data(), sizeof(value));
    std::fill_n(reinterpret_cast<float*>(row), columns, value);
  }

  void compute(const TileOp& op) {
    const TileValue& value = code_.values[op.out];
    const Operand slot = use_slot(op.out);
    if (op.access.buffer >= 0) {
      if (is_block(op.access)) {
        operands_[op.out] = block_of(op.access);
      } else {
        point_into_buffer(op.out, places_of(op.access, value.varies), slot);
      }
    }
    Block block{
        .rows = value.along_rows() ? tile_.rows : 1, .columns = 1, .out = operands_[op.out], .failure = frame_.failure};
    for (size_t k = 0; k < op.in.size(); ++k) block.in[k] = operands_[op.in[k]];
    if (!value.along_columns()) {
      // One element a row makes one row of elements.
      std::swap(block.rows, block.columns);
      for (size_t k = 0; k < op.in.size(); ++k) block.in[k].broadcast = block.in[k].stride == 0;
    } else {
      block.columns = tile_.columns;
      if (is_one_run(op, block)) block.columns *= std::exchange(block.rows, 1);
    }
    op.function(block);
  }

  bool is_one_run(const TileOp& op, const Block& block) const {
    const auto is_seamless = [&](ValueId id) {
      const Operand& operand = operands_[id];
      return operand.offsets == nullptr &&
             operand.stride == (operand.broadcast ? 0 : block.columns * bytes_of(code_.values[id].type));
    };
    return is_seamless(op.out) && std::ranges::all_of(op.in, is_seamless);
  }

  void store(const TileOp& op) {
    const TileValue& value = code_.values[op.in[0]];
    const Operand& from = operands_[op.in[0]];
    if (op.was_placed && from.base != scratch_ + value.slot) return;
    scatter(from, places_of(op.access, op.access.varies | value.varies));
  }

  const TileCode& code_;
  Tile tile_;
  const Frame& frame_;
  std::byte* scratch_;
  Operand* operands_;
  int64_t loop_index_ = 0;
};

}  // namespace

void run_tile(const TileCode& code, const Tile& tile, const Frame& frame, std::byte* scratch) {
  TileRunner(code, tile, frame, scratch).run();
}

}  // namespace pliant::cpu
