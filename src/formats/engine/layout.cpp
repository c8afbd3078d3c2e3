#include "formats/engine/layout.h"

#include "base/fail.h"
#include "base/onnx_type.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pliant::stored {
namespace {

static_assert(XXH_VERSION_NUMBER >= 800, "XXH3's values are stable from xxHash 0.8");

}  // namespace

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

int32_t type_number(DType type) { return static_cast<int32_t>(onnx_type_code(type)); }

DType type_from_number(int32_t number) {
  const std::optional<DType> type = find_onnx_type(number);
  if (!type) fail("it uses element type number {}, which needs a later release of pliant", number);
  return *type;
}

}  // namespace pliant::stored
