#include <map>

#include "backends/cpu/map/tile_code.h"

namespace pliant::cpu {
namespace {

std::vector<ValueId> values_used(const TileOp& op) {
  std::vector<ValueId> used = op.in;
  used.insert(used.end(), {op.access.row_offset, op.access.column_offset, op.access.row_guard, op.access.column_guard});
  std::erase(used, kNone);
  return used;
}

/// For each value, the time of the last op that needs it. One made before a loop and used in it lives to the loop's
/// end.
std::vector<size_t> last_uses(const TileCode& code) {
  std::vector<size_t> last(code.values.size());
  size_t time = 0;
  for (const Segment& segment : code.segments) {
    const size_t end = time + segment.ops.size();
    for (const TileOp& op : segment.ops) {
      std::vector<ValueId> used = values_used(op);
      if (op.out != kNone) used.push_back(op.out);
      for (const ValueId id : used) last[id] = segment.loops && (code.values[id].varies & kAlongLoop) == 0 ? end : time;
      ++time;
    }
  }
  return last;
}

}  // namespace

void assign_slots(TileCode& code) {
  constexpr int64_t kWidestVector = 16;
  const int64_t pitch = round_up(code.columns, kWidestVector);
  ScratchLayout scratch;
  code.operands = scratch.add<Operand>(static_cast<int64_t>(code.values.size()));
  code.row_starts = scratch.add<int64_t>(code.rows);

  // Slots are used again as soon as they are free, so that a tile's values stay in the first-level cache.
  const std::vector<size_t> last = last_uses(code);
  std::vector<bool> placed(code.values.size());
  std::multimap<int64_t, ValueId> owners;
  size_t time = 0;
  for (const Segment& segment : code.segments) {
    for (const TileOp& op : segment.ops) {
      const size_t now = time++;
      if (op.out == kNone || placed[op.out]) continue;
      placed[op.out] = true;
      TileValue& value = code.values[op.out];
      if (op.access.buffer >= 0) value.table = scratch.add<int64_t>(code.rows);
      if (op.kind == TileOpKind::kConstant || op.kind == TileOpKind::kResult) continue;
      const int64_t bytes = (value.along_rows() ? code.rows : 1) * (value.along_columns() ? pitch : 1) *
                            static_cast<int64_t>(size_of(value.type));
      auto [owner, end] = owners.equal_range(bytes);
      for (; owner != end; ++owner) {
        const TileValue& other = code.values[owner->second];
        const bool in_place =
            op.kind == TileOpKind::kCompute && other.type == value.type && other.varies == value.varies;
        if (last[owner->second] < now + (in_place ? 1 : 0)) break;
      }
      if (owner == end) {
        value.slot = scratch.add<std::byte>(bytes);
        owners.emplace(bytes, op.out);
      } else {
        value.slot = code.values[owner->second].slot;
        owner->second = op.out;
      }
    }
  }
  code.scratch_bytes = scratch.bytes();
}

}  // namespace pliant::cpu
