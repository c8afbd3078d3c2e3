#include "backends/cpu/map/transfer.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/simd/elementwise.h"
#include "base/half.h"

namespace pliant::cpu {
namespace {

template <typename StoredType, typename ValueType>
struct Plain {
  using Stored = StoredType;
  using Value = ValueType;
  static Value read(Stored stored) { return static_cast<Value>(stored); }
  static Stored write(Value value) { return static_cast<Stored>(value); }
};

struct Boolean : Plain<uint8_t, uint8_t> {
  static Value read(Stored stored) { return stored != 0 ? 1 : 0; }
};

struct Half : Plain<uint16_t, float> {
  static Value read(Stored stored) { return half_to_float(stored); }
  static Stored write(Value value) { return float_to_half(value); }
};

struct BrainFloat : Plain<uint16_t, float> {
  static Value read(Stored stored) { return bfloat_to_float(stored); }
  static Stored write(Value value) { return float_to_bfloat(value); }
};

template <typename Action>
void with_format(DType storage, const Action& action) {
  switch (storage) {
    case DType::kBool: return action(Boolean());
    case DType::kU8: return action(Plain<uint8_t, int64_t>());
    case DType::kI8: return action(Plain<int8_t, int64_t>());
    case DType::kU16: return action(Plain<uint16_t, int64_t>());
    case DType::kI16: return action(Plain<int16_t, int64_t>());
    case DType::kU32: return action(Plain<uint32_t, int64_t>());
    case DType::kI32: return action(Plain<int32_t, int64_t>());
    case DType::kU64:
    case DType::kI64: return action(Plain<int64_t, int64_t>());
    case DType::kF16: return action(Half());
    case DType::kBF16: return action(BrainFloat());
    case DType::kF32: return action(Plain<float, float>());
    case DType::kF64: return action(Plain<double, double>());
  }
}

/// One row of Places.
struct RowPlaces {
  RowPlaces(const Places& places, int64_t row)
      : stride(places.column_stride),
        offsets(places.offsets != nullptr ? places.offsets->row<const int64_t>(row) : nullptr),
        guard(places.guard != nullptr ? places.guard->row<const uint8_t>(row) : nullptr) {}

  bool holds(int64_t column) const { return guard == nullptr || guard[column] != 0; }
  int64_t at(int64_t column) const { return column * stride + (offsets != nullptr ? offsets[column] : 0); }

  /// The end of the columns from `first` on that are adjacent in the buffer, or that are all guarded off.
  int64_t end_of_run(int64_t first, int64_t columns) const {
    if (offsets == nullptr && guard == nullptr) return stride == 1 ? columns : first + 1;
    int64_t end = first + 1;
    while (end < columns && holds(end) == holds(first) && (!holds(first) || at(end) == at(end - 1) + 1)) ++end;
    return end;
  }

  int64_t stride;
  const int64_t* offsets;
  const uint8_t* guard;
};

bool rows_are_alike(const Places& places) {
  const auto is_shared = [&](const Operand* operand) {
    return operand == nullptr || places.rows == 1 || (operand->stride == 0 && operand->offsets == nullptr);
  };
  return is_shared(places.offsets) && is_shared(places.guard);
}

/// Whether it pays to copy float32 columns in runs.
bool has_long_runs(const Places& places) {
  constexpr int64_t kShortestRun = 8;
  if (places.storage != DType::kF32 || !rows_are_alike(places)) return false;
  const RowPlaces row(places, 0);
  int64_t runs_left = divide_up(places.columns, kShortestRun);
  for (int64_t c = 0; c < places.columns && runs_left >= 0; c = row.end_of_run(c, places.columns)) --runs_left;
  return runs_left >= 0;
}

/// How many rows from `first` on lie side by side in the buffer, where they can be moved as a transposed block.
int64_t crossing_rows(const Places& places, const Operand& value, int64_t first) {
  if (places.storage != DType::kF32 || places.offsets != nullptr || places.guard != nullptr ||
      value.offsets != nullptr || value.broadcast || places.column_stride == 0) {
    return 1;
  }
  int64_t end = first + 1;
  while (end < places.rows && places.starts[end] == places.starts[end - 1] + 1) ++end;
  // Rows that overlap must be written in order.
  return std::min(end - first, std::abs(places.column_stride));
}

constexpr int64_t kFloatBytes = sizeof(float);

void gather_runs(const Places& places, const Operand& to) {
  const RowPlaces columns(places, 0);
  const auto* buffer = reinterpret_cast<const float*>(places.buffer);
  for (int64_t c = 0, end = 0; c < places.columns; c = end) {
    end = columns.end_of_run(c, places.columns);
    for (int64_t r = 0; r < places.rows; ++r) {
      if (columns.holds(c) && places.starts[r] != kSkippedRow) {
        std::copy_n(buffer + places.starts[r] + columns.at(c), end - c, to.row<float>(r) + c);
      } else {
        std::fill_n(to.row<float>(r) + c, end - c, 0.0F);
      }
    }
  }
}

void scatter_runs(const Operand& from, const Places& places) {
  const RowPlaces columns(places, 0);
  auto* buffer = reinterpret_cast<float*>(places.buffer);
  for (int64_t c = 0, end = 0; c < places.columns; c = end) {
    end = columns.end_of_run(c, places.columns);
    for (int64_t r = 0; r < places.rows && columns.holds(c); ++r) {
      if (places.starts[r] == kSkippedRow) continue;
      float* to = buffer + places.starts[r] + columns.at(c);
      if (from.broadcast) {
        std::fill_n(to, end - c, *from.row<float>(r));
      } else {
        std::copy_n(from.row<float>(r) + c, end - c, to);
      }
    }
  }
}

template <typename Format>
void gather_elements(const Places& places, const Operand& to) {
  using Value = typename Format::Value;
  const int64_t columns = places.columns;
  for (int64_t r = 0, count = 1; r < places.rows; r += count) {
    Value* out = to.row<Value>(r);
    count = 1;
    if (places.starts[r] == kSkippedRow) {
      std::fill_n(out, columns, Value());
      continue;
    }
    const auto* in = reinterpret_cast<const typename Format::Stored*>(places.buffer) + places.starts[r];
    if constexpr (std::is_same_v<typename Format::Stored, float>) {
      count = crossing_rows(places, to, r);
      if (count > 1) {
        transpose(in, places.column_stride, out, to.stride / kFloatBytes, columns, count);
        continue;
      }
    }
    const RowPlaces row(places, r);
    if (row.offsets == nullptr && row.guard == nullptr) {
      for (int64_t c = 0; c < columns; ++c) out[c] = Format::read(in[c * row.stride]);
    } else {
      for (int64_t c = 0; c < columns; ++c) out[c] = row.holds(c) ? Format::read(in[row.at(c)]) : Value();
    }
  }
}

template <typename Format>
void scatter_elements(const Operand& from, const Places& places) {
  const int64_t columns = places.columns;
  const int64_t step = from.broadcast ? 0 : 1;
  for (int64_t r = 0, count = 1; r < places.rows; r += count) {
    count = 1;
    if (places.starts[r] == kSkippedRow) continue;
    const auto* in = from.row<const typename Format::Value>(r);
    auto* out = reinterpret_cast<typename Format::Stored*>(places.buffer) + places.starts[r];
    if constexpr (std::is_same_v<typename Format::Stored, float>) {
      count = crossing_rows(places, from, r);
      if (count > 1) {
        transpose(in, from.stride / kFloatBytes, out, places.column_stride, count, columns);
        continue;
      }
    }
    const RowPlaces row(places, r);
    if (row.offsets == nullptr && row.guard == nullptr) {
      for (int64_t c = 0; c < columns; ++c) out[c * row.stride] = Format::write(in[c * step]);
    } else {
      for (int64_t c = 0; c < columns; ++c) {
        if (row.holds(c)) out[row.at(c)] = Format::write(in[c * step]);
      }
    }
  }
}

}  // namespace

bool has_plain_rows(const Places& places, int64_t& shift) {
  if (places.storage != compute_type(places.storage) || places.storage == DType::kBool) return false;
  const RowPlaces row(places, 0);
  shift = row.at(0);
  return rows_are_alike(places) && row.holds(0) && row.end_of_run(0, places.columns) == places.columns;
}

void gather(const Places& places, const Operand& to) {
  if (places.columns > 1 && has_long_runs(places)) return gather_runs(places, to);
  with_format(places.storage, [&](auto format) { gather_elements<decltype(format)>(places, to); });
}

void scatter(const Operand& from, const Places& places) {
  if (places.columns > 1 && has_long_runs(places)) return scatter_runs(from, places);
  with_format(places.storage, [&](auto format) { scatter_elements<decltype(format)>(from, places); });
}

}  // namespace pliant::cpu
