#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "pliant/tensor.h"

// What the reader and the writer of engine files agree on, beside header.fbs.
namespace pliant::stored {

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");

constexpr std::string_view kMagic = "\x89PLIANT\n";
constexpr uint64_t kFormat = 1;
/// The header's end and every block start at a multiple of this.
constexpr uint64_t kAlignment = 64;
/// Blocks up to this size lie together and are verified on opening, since a contract reads small weights.
constexpr uint64_t kSmallBlock = 1024;

/// The start of the file. `magic` and `format` keep their places in every format.
struct Preamble {
  char magic[8];
  uint64_t format;
  /// With the padding that follows the header.
  uint64_t header_bytes;
  uint64_t header_checksum;
};
static_assert(sizeof(Preamble) == 32);

uint64_t checksum(std::string_view bytes);

/// Element types are stored under ONNX's numbers, which never change.
int32_t type_number(DType type);
/// Throws for a number that this release has no type for.
DType type_from_number(int32_t number);

}  // namespace pliant::stored
