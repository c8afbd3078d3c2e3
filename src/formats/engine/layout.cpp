#include "formats/engine/layout.h"

#include <utility>

#include "base/fail.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pliant::stored {
namespace {

static_assert(XXH_VERSION_NUMBER >= 800, "XXH3's values are stable from xxHash 0.8");

constexpr std::pair<DType, int32_t> kTypeNumbers[] = {
    {DType::kF32, 1},  {DType::kU8, 2},   {DType::kI8, 3},   {DType::kU16, 4},  {DType::kI16, 5},
    {DType::kI32, 6},  {DType::kI64, 7},  {DType::kBool, 9}, {DType::kF16, 10}, {DType::kF64, 11},
    {DType::kU32, 12}, {DType::kU64, 13}, {DType::kBF16, 16}};

}  // namespace

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

int32_t type_number(DType type) {
  for (const auto& [known, number] : kTypeNumbers) {
    if (known == type) return number;
  }
  fail_internal("engine files have no number for the type {}", name_of(type));
}

DType type_from_number(int32_t number) {
  for (const auto& [type, known] : kTypeNumbers) {
    if (known == number) return type;
  }
  fail("it uses element type number {}, which needs a later release of pliant", number);
}

}  // namespace pliant::stored
