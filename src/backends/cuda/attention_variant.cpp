#include "backends/cuda/attention_variant.h"

#include <algorithm>
#include <span>
#include <vector>

#include "backends/cuda/narrow_types.h"
#include "base/element.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

constexpr int kPanelColumns = 64;
constexpr int kPanelRowBytes = 128;

int hopper_table_rows(int extent) { return round_up(2 * extent - 1, 32); }

/// The scratch memory of 16 queries' relative terms.
int terms_bytes(const AttentionVariant& v) {
  if (!v.relative()) return 0;
  return 16 * 4 * (round_up(std::max<int>(round_up(v.grid_height, v.tile_rows()), v.row_keys()), 8) + 4);
}

int hopper_shared_bytes(const AttentionVariant& v) {
  const int head_panels = divide_up(v.head_size, kPanelColumns);
  const int slot_rows = std::max<int>(head_panels, divide_up(v.value_size, kPanelColumns)) * v.tile_keys;
  const int table_rows = v.relative() ? hopper_table_rows(v.grid_height) + hopper_table_rows(v.grid_width) : 0;
  const int barrier_bytes = 16 * (v.stages + v.warps / 4) + 8;
  return (v.stages * slot_rows + head_panels * (v.block_queries() + table_rows)) * kPanelRowBytes +
         v.warps * terms_bytes(v) + barrier_bytes;
}

int mma_shared_bytes(const AttentionVariant& v) {
  const int key_bytes = 2 * v.block_heads * (round_up(v.head_size, 16) + round_up(v.value_size, 16)) + 32;
  return v.stages * v.tile_keys * key_bytes + v.warps * v.warp_tiles * terms_bytes(v);
}

int plain_shared_bytes(const AttentionVariant& v) {
  const int head_slice = std::min<int>(round_up(v.head_size, 8), 64);
  const int value_slice = std::min<int>(round_up(v.value_size, 16), 64);
  return 4 * ((v.block_queries() + v.tile_keys) * (head_slice + 4) + v.tile_keys * value_slice +
              v.block_queries() * (v.tile_keys + 4 + v.grid_height + v.grid_width));
}

const char* kernel_type(DType type) {
  switch (type) {
    case DType::kF16: return "attention::Half";
    case DType::kBF16: return "attention::BFloat16";
    case DType::kF32: return "float";
    default: fail("attention on CUDA takes float16, bfloat16 and float32, not {}", name_of(type));
  }
}

std::string source_of(const AttentionVariant& v, std::string_view kernel) {
  std::string text = prelude_for(v.query_type);
  text += "namespace attention {\nstruct Half;\nstruct BFloat16;\n}\n\nstruct Config {\n";
  const auto type = [&](const char* name, DType t) { text += fmt::format("  using {} = {};\n", name, kernel_type(t)); };
  const auto constant = [&](const char* name, int value) {
    text += fmt::format("  static constexpr int {} = {};\n", name, value);
  };
  type("Query", v.query_type);
  type("Key", v.key_type);
  type("Value", v.value_type);
  type("Output", v.output_type);
  type("Bias", v.bias_type.value_or(DType::kF32));
  constant("kHasBias", v.bias_type.has_value());
  constant("kArchitecture", v.architecture);
  constant("kHeadSize", v.head_size);
  constant("kValueSize", v.value_size);
  constant("kGridHeight", v.grid_height);
  constant("kGridWidth", v.grid_width);
  constant("kAlignment", v.alignment);
  constant("kTileKeys", v.tile_keys);
  constant("kWarps", v.warps);
  constant("kWarpTiles", v.warp_tiles);
  constant("kBlockHeads", v.block_heads);
  constant("kStages", v.stages);
  constant("kMinBlocks", v.min_blocks);
  constant("kMaySplitKeys", v.may_split_keys);
  constant("kOverlap", v.overlap);
  constant("kQueriesInRegisters", v.queries_in_registers);
  constant("kProductTurns", v.product_turns);
  constant("kOneTile", v.one_tile);
  constant("kSharedBytes", v.shared_bytes());
  return text + fmt::format("}};\n\n#include \"{}.cuh\"\n", kernel);
}

/// Appends a table as Hopper's panels of 64 columns, whose 16-byte pieces are swizzled by row, or as right operands of
/// mma.sync in the order [8 rows][16 columns][lane].
void append_half_table(const AttentionVariant& v, std::span<const float> table, float scale,
                       std::vector<uint16_t>& out) {
  const bool hopper = v.kernel == AttentionKernel::kHopper;
  const int rows = static_cast<int>(table.size()) / v.head_size;
  const int padded_rows = round_up(rows, hopper ? 32 : 8);
  const int padded_columns = round_up(v.head_size, hopper ? kPanelColumns : 16);
  const size_t start = out.size();
  out.resize(start + padded_rows * padded_columns);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < v.head_size; ++column) {
      const int lane = row % 8 * 4 + column % 8 / 2;
      const int place =
          hopper ? (column / 64 * padded_rows + row) * 64 + (column % 64 ^ row % 8 * 8)
                 : row / 8 * 8 * padded_columns + column / 16 * 128 + lane * 4 + column % 16 / 8 * 2 + column % 2;
      const float value = table[row * v.head_size + column] / scale;
      out[start + place] = v.query_type == DType::kBF16 ? float_to_bfloat(value) : float_to_half(value);
    }
  }
}

}  // namespace

int AttentionVariant::block_queries() const {
  return kernel == AttentionKernel::kPlain ? 32 : 16 * warps / block_heads * warp_tiles;
}

int AttentionVariant::threads() const { return 32 * warps + (kernel == AttentionKernel::kHopper ? 128 : 0); }

int AttentionVariant::shared_bytes() const {
  if (kernel == AttentionKernel::kHopper) return hopper_shared_bytes(*this);
  return kernel == AttentionKernel::kMma ? mma_shared_bytes(*this) : plain_shared_bytes(*this);
}

int AttentionVariant::row_keys() const { return relative() ? round_up(grid_width, 8) : tile_keys; }

int64_t AttentionVariant::key_tiles(int64_t keys) const {
  return relative() && kernel != AttentionKernel::kPlain ? divide_up(grid_height, tile_rows())
                                                         : divide_up(keys, tile_keys);
}

const char* AttentionVariant::entry() const {
  if (kernel == AttentionKernel::kHopper) return "attention_hopper";
  return kernel == AttentionKernel::kMma ? "attention_mma" : "attention_plain";
}

std::string AttentionVariant::source() const { return source_of(*this, entry()); }

std::string AttentionVariant::merge_source() const {
  AttentionVariant merge;
  merge.output_type = output_type;
  merge.value_size = value_size;
  return source_of(merge, "attention_merge");
}

Tensor pack_position_tables(const AttentionVariant& variant, float scale, const Tensor& rows, const Tensor& columns) {
  std::vector<float> floats;
  std::vector<uint16_t> halves;
  for (const Tensor* table : {&columns, &rows}) {
    std::vector<float> values(table->count());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(read_real(table->type(), table->data(), static_cast<int64_t>(i)));
    }
    if (variant.kernel == AttentionKernel::kPlain) {
      floats.insert(floats.end(), values.begin(), values.end());
    } else {
      append_half_table(variant, values, scale, halves);
    }
  }
  return halves.empty() ? Tensor::of({std::ssize(floats)}, floats) : Tensor::of({std::ssize(halves)}, halves);
}

}  // namespace pliant::cuda
