#include "backends/cuda/hopper_weights.h"

#include <array>

#include "backends/cuda/hopper_layout.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

// The row of the packed matrix that yields `column`. Lane q of a quad is given the sums of rows 8 j + 2 q + e, and
// must find there the columns 8 q + 2 j + e.
int64_t row_of_column(int64_t column) {
  const int64_t q = column / 8 % 4, j = column / 2 % 4;
  return column / 32 * 32 + 8 * j + 2 * q + column % 2;
}

// `offset_of(step, k)` says where in a column's filter that element lies, or is negative for a zero.
template <typename OffsetOf>
std::vector<uint16_t> pack(const Filter& filter, int64_t steps, int chunk, OffsetOf offset_of) {
  const int64_t rows = packed_columns(filter.columns);
  std::vector<uint16_t> packed(static_cast<size_t>(steps * rows * chunk));
  std::array<int64_t, 64> offsets{};
  for (int64_t step = 0; step < steps; ++step) {
    for (int k = 0; k < chunk; ++k) offsets[static_cast<size_t>(k)] = offset_of(step, k);
    for (int64_t column = 0; column < filter.columns; ++column) {
      const int64_t row = row_of_column(column);
      // The hardware's swizzle: the number of a row's 128 bytes permutes its pieces of 16 bytes.
      const int64_t swizzle = row * chunk / 64 % (chunk / 8) * 8;
      const uint16_t* source = filter.data + column * filter.height * filter.width * filter.channels;
      uint16_t* target = packed.data() + (step * rows + row) * chunk;
      for (int k = 0; k < chunk; ++k) {
        const int64_t offset = offsets[static_cast<size_t>(k)];
        if (offset >= 0) target[k ^ swizzle] = source[offset];
      }
    }
  }
  return packed;
}

int64_t offset_in(const Filter& filter, int64_t y, int64_t x, int64_t channel) {
  if (y >= filter.height || x >= filter.width || channel >= filter.channels) return -1;
  return (y * filter.width + x) * filter.channels + channel;
}

}  // namespace

std::vector<uint16_t> pack_gemm_weights(const Filter& filter) {
  const int chunk = gemm_chunk(filter.channels);
  const int64_t taps = filter.height * filter.width;
  return pack(filter, divide_up(filter.channels, chunk) * taps, chunk, [&](int64_t step, int k) {
    return offset_in(filter, step % taps / filter.width, step % filter.width, step / taps * chunk + k);
  });
}

std::vector<uint16_t> pack_stem_weights(const Filter& filter) {
  const int64_t quads = divide_up(filter.width, 4);
  return pack(filter, divide_up(filter.height * quads, 4), 64, [&](int64_t step, int k) {
    // Of a product's depth of 16, lane q holds 2 q, 2 q + 1, 2 q + 8 and 2 q + 9.
    const int64_t product = 4 * step + k / 16;
    return offset_in(filter, product / quads, product % quads * 4 + k % 8 / 2, k % 16 / 8 * 2 + k % 2);
  });
}

}  // namespace pliant::cuda
