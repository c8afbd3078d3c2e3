#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

#include "backends/cpu/map/tile_code.h"
#include "backends/cpu/simd/elementwise.h"
#include "base/fail.h"
#include "plan/scalar.h"

namespace pliant::cpu {
namespace {

constexpr uint8_t kAlongBoth = kAlongRows | kAlongColumns;

/// Emits code in passes, one for each stage of reductions and one for the writes. What does not vary along the reduced
/// axis goes before the pass's loop and is kept; what does is computed again in each pass that needs it.
class TileCompiler {
 public:
  TileCompiler(const Layout& layout, int64_t rows, int64_t columns)
      : layout_(layout),
        program_(layout.program),
        compiled_(program_.code.size(), kNone),
        uses_(program_.code.size()),
        has_loops_(layout.reduces && (!layout.reduces_columns() || columns < layout.columns())) {
    code_.rows = rows;
    code_.columns = columns;
    code_.loop_extent = layout.reduces ? layout.shape.back() : 0;
    code_.loops_over_columns = has_loops_ && layout.reduces_columns();
    for (const size_t axis : layout.column_axes) column_mask_ |= uint64_t{1} << axis;
    for (const Instruction& instruction : program_.code) {
      for (const int arg : instruction.args) ++uses_[arg];
    }
    for (const Write& write : program_.writes) ++uses_[write.value];
  }

  TileCode compile() && {
    int stages = 0;
    for (const Instruction& instruction : program_.code) stages = std::max(stages, instruction.stage);
    for (int stage = 1; stage <= stages; ++stage) {
      for (size_t k = 0; k < program_.code.size(); ++k) {
        if (is_reduction(program_.code[k].op) && program_.code[k].stage == stage)
          compiled_[k] = reduce(program_.code[k]);
      }
      end_pass();
    }
    write_all();
    end_pass();
    assign_slots(code_);
    return std::move(code_);
  }

 private:
  const TileValue& info(ValueId id) const { return code_.values[id]; }
  uint8_t varies(ValueId id) const { return id == kNone ? 0 : info(id).varies; }
  uint8_t column_direction() const { return kAlongColumns | (code_.loops_over_columns ? kAlongLoop : 0); }
  std::vector<TileOp>& ops_for(uint8_t directions) { return (directions & kAlongLoop) != 0 ? loop_ : before_loop_; }

  ValueId emit(TileOp op, DType type, uint8_t directions) {
    for (const ValueId in : op.in) directions |= varies(in);
    const auto id = static_cast<ValueId>(code_.values.size());
    code_.values.push_back({.type = type, .varies = directions});
    op.out = id;
    ops_for(directions).push_back(std::move(op));
    return id;
  }

  void end_pass() {
    if (!before_loop_.empty()) code_.segments.push_back({.ops = std::exchange(before_loop_, {})});
    if (!loop_.empty()) code_.segments.push_back({.ops = std::exchange(loop_, {}), .loops = true});
    const auto is_stale = [&](ValueId id) { return (varies(id) & kAlongLoop) != 0; };
    std::ranges::replace_if(compiled_, is_stale, kNone);
    std::erase_if(dims_, [&](const auto& entry) { return is_stale(entry.second); });
  }

  ValueId constant(DType type, Scalar scalar) {
    TileOp op{.kind = TileOpKind::kConstant};
    write_scalar(type, op.constant.data(), 0, scalar);
    return emit(std::move(op), type, 0);
  }

  ValueId integer(int64_t number) {
    const auto [entry, is_new] = integers_.try_emplace(number);
    if (is_new) entry->second = constant(DType::kI64, {.integer = number});
    return entry->second;
  }

  ValueId compute(BlockFunction function, DType type, std::vector<ValueId> in, uint8_t directions = 0) {
    return emit({.kind = TileOpKind::kCompute, .in = std::move(in), .function = function}, type, directions);
  }

  ValueId compute(Op op, DType type, std::vector<ValueId> in) {
    const BlockFunction function = block_function(op, type, info(in.back()).type);
    return compute(function, type, std::move(in));
  }

  ValueId as(DType type, ValueId id) { return info(id).type == type ? id : compute(Op::kCast, type, {id}); }
  ValueId join(Op op, ValueId a, ValueId b) { return a == kNone ? b : compute(op, info(a).type, {a, b}); }
  ValueId scaled(ValueId id, int64_t factor) { return factor == 1 ? id : join(Op::kMul, id, integer(factor)); }

  ValueId row_index(int64_t divisor, int64_t extent) {
    const auto [entry, is_new] = row_indices_.try_emplace({divisor, extent});
    if (is_new) {
      entry->second =
          emit({.kind = TileOpKind::kRowIndex, .divisor = divisor, .extent = extent}, DType::kI64, kAlongRows);
    }
    return entry->second;
  }

  /// The part of `form` that does not vary along the columns, without its constant; kNone if there is none. If
  /// `row_stride` is given, a part that is a multiple of the row's number goes there.
  ValueId row_part(const LinearForm& form, int64_t* row_stride) {
    ValueId total = kNone;
    int64_t divisor = 1;
    for (size_t end = layout_.row_axes.size(); end > 0;) {
      const int64_t stride = form.strides[layout_.row_axes[end - 1]];
      int64_t extent = 1;
      for (; end > 0 && form.strides[layout_.row_axes[end - 1]] == stride * extent; --end) {
        extent *= layout_.shape[layout_.row_axes[end - 1]];
      }
      if (row_stride != nullptr && end == 0 && divisor == 1) {
        *row_stride = stride;
      } else if (stride != 0) {
        total = join(Op::kAdd, total, scaled(row_index(divisor, extent), stride));
      }
      divisor *= extent;
    }
    if (layout_.reduces && !layout_.reduces_columns() && form.strides.back() != 0) {
      const ValueId index = emit({.kind = TileOpKind::kLoopIndex}, DType::kI64, kAlongLoop);
      total = join(Op::kAdd, total, scaled(index, form.strides.back()));
    }
    return add_terms(total, form, false);
  }

  ValueId add_terms(ValueId total, const LinearForm& form, bool along_columns) {
    for (const auto& [factor, term] : form.terms) {
      if (uses_columns(term) == along_columns) total = join(Op::kAdd, total, scaled(integer_of(term), factor));
    }
    return total;
  }

  bool uses_columns(Dim dim) const { return (dim.index_mask() & column_mask_) != 0; }
  int64_t column_stride(const LinearForm& form) const {
    return layout_.column_axes.empty() ? 0 : form.strides[layout_.column_axes.back()];
  }

  ValueId sum_of(Dim dim) {
    const LinearForm form(dim, layout_.shape.size());
    ValueId total = row_part(form, nullptr);
    if (form.constant != 0) total = join(Op::kAdd, total, integer(form.constant));
    if (column_stride(form) != 0) {
      const ValueId index = emit({.kind = TileOpKind::kColumnIndex}, DType::kI64, column_direction());
      total = join(Op::kAdd, total, scaled(index, column_stride(form)));
    }
    total = add_terms(total, form, true);
    return total == kNone ? integer(0) : total;
  }

  ValueId fold(Op op, DType type, Dim dim) {
    ValueId total = kNone;
    for (const Dim operand : dim.operands()) total = join(op, total, as(type, value_of(operand)));
    return total;
  }

  ValueId integer_of(Dim dim) { return as(DType::kI64, value_of(dim)); }

  /// A condition comes out as a bool.
  ValueId value_of(Dim dim) {
    if (dim.is_constant()) return integer(dim.constant());
    if (const auto found = dims_.find(dim); found != dims_.end()) return found->second;
    const ValueId id = compile_dim(dim);
    dims_.emplace(dim, id);
    return id;
  }

  ValueId compile_dim(Dim dim) {
    const auto operand = [&](size_t k) { return integer_of(dim.operands()[k]); };
    switch (dim.kind()) {
      case DimKind::kIndex:
      case DimKind::kSum: return sum_of(dim);
      case DimKind::kProduct: return fold(Op::kMul, DType::kI64, dim);
      case DimKind::kMin: return fold(Op::kMin, DType::kI64, dim);
      case DimKind::kMax: return fold(Op::kMax, DType::kI64, dim);
      case DimKind::kAnd: return fold(Op::kAnd, DType::kBool, dim);
      case DimKind::kOr: return fold(Op::kOr, DType::kBool, dim);
      case DimKind::kFloorDiv:
        return compute(index_function(IndexOp::kFloorDiv), DType::kI64, {operand(0), operand(1)});
      case DimKind::kMod: return compute(index_function(IndexOp::kMod), DType::kI64, {operand(0), operand(1)});
      case DimKind::kIsZero: return compute(Op::kEqual, DType::kBool, {operand(0), integer(0)});
      case DimKind::kIsNonNegative: return compute(Op::kLessEqual, DType::kBool, {integer(0), operand(0)});
      case DimKind::kBroadcast:
        return compute(Op::kSelect, DType::kI64,
                       {compute(Op::kEqual, DType::kBool, {operand(0), integer(1)}), operand(1), operand(0)});
      case DimKind::kSelect:
        return compute(Op::kSelect, DType::kI64,
                       {as(DType::kBool, value_of(dim.operands()[0])), operand(1), operand(2)});
      default: fail_internal("{} is left in a position after binding", to_string(dim));
    }
  }

  Access access(BufferId buffer, DType storage, Dim position, Dim guard, int indirect) {
    const LinearForm form(position, layout_.shape.size());
    Access result{.buffer = buffer, .storage = storage, .base = form.constant, .column_stride = column_stride(form)};
    result.row_offset = row_part(form, &result.row_stride);
    result.column_offset = add_terms(kNone, form, true);
    if (indirect >= 0) {
      const ValueId offset = value(indirect);
      ValueId& part = info(offset).along_columns() ? result.column_offset : result.row_offset;
      part = join(Op::kAdd, part, offset);
    }
    for (const Dim condition : conjuncts_of(guard)) {
      ValueId& part = uses_columns(condition) ? result.column_guard : result.row_guard;
      part = join(Op::kAnd, part, as(DType::kBool, value_of(condition)));
    }
    result.varies = varies(result.row_offset) | varies(result.column_offset) | varies(result.row_guard) |
                    varies(result.column_guard);
    if (result.row_stride != 0) result.varies |= kAlongRows;
    if (result.column_stride != 0) result.varies |= column_direction();
    return result;
  }

  ValueId reduce(const Instruction& instruction) {
    const DType type = instruction.type;
    const ValueId in = value(instruction.args[0]);
    const bool along_columns = layout_.reduces_columns();
    const ValueId identity = constant(type, identity_of(instruction.op, type));
    const ValueId total = compute(block_function(Op::kCast, type, type), type, {identity},
                                  along_columns ? kAlongRows : varies(in) & kAlongBoth);
    std::vector<TileOp>& ops = has_loops_ ? loop_ : before_loop_;
    if (along_columns) {
      ops.push_back({.kind = TileOpKind::kReduce,
                     .out = total,
                     .in = {in},
                     .function = reduction_function(instruction.op, type)});
    } else {
      const BlockFunction combine = block_function(combiner_of(instruction.op), type, type);
      ops.push_back({.kind = TileOpKind::kCompute, .out = total, .in = {total, in}, .function = combine});
    }
    return total;
  }

  ValueId value(int number) {
    if (compiled_[number] == kNone) compiled_[number] = compile_instruction(program_.code[number]);
    return compiled_[number];
  }

  /// Whether instruction `number` is an `op` on float32 that its only user may compute itself.
  bool can_absorb(int number, Op op) const {
    const Instruction& instruction = program_.code[number];
    return instruction.op == op && uses_[number] == 1 && program_.code[instruction.args[0]].type == DType::kF32;
  }

  /// select(guard, load if guard, constant) as one load, or kNone. Pooling and padding are made of these.
  ValueId compile_filled_load(const Instruction& select) {
    const Instruction& cast = program_.code[select.args[0]];
    const Instruction& load = program_.code[select.args[1]];
    const Instruction& fill = program_.code[select.args[2]];
    if (cast.op != Op::kCast || load.op != Op::kLoad || fill.op != Op::kConstant || !load.args.empty()) return kNone;
    const Instruction& condition = program_.code[cast.args[0]];
    if (condition.op != Op::kDim || condition.dim != load.guard || uses_columns(load.guard)) return kNone;
    TileOp op{.kind = TileOpKind::kLoad, .access = access(load.buffer, load.storage, load.dim, load.guard, -1)};
    write_scalar(DType::kF32, op.constant.data(), 0, fill.constant);
    const uint8_t directions = op.access.varies;
    return emit(std::move(op), DType::kF32, directions);
  }

  /// Two operations in one pass over the tile, or kNone.
  ValueId compile_pair(const Instruction& instruction) {
    const std::vector<int>& args = instruction.args;
    if (instruction.op == Op::kSelect) {
      if (!can_absorb(args[0], Op::kLess)) return compile_filled_load(instruction);
      const std::vector<int>& sides = program_.code[args[0]].args;
      return compute(select_less_function(), DType::kF32,
                     {value(sides[0]), value(sides[1]), value(args[1]), value(args[2])});
    }
    for (size_t k = 0; k < 2 && instruction.op == Op::kAdd; ++k) {
      if (!can_absorb(args[k], Op::kMul)) continue;
      const ValueId a = value(program_.code[args[k]].args[0]);
      const ValueId b = value(program_.code[args[k]].args[1]);
      // Coordinates vary one way only, and are left to round twice, as their authors expect.
      if (((varies(a) | varies(b)) & kAlongBoth) != kAlongBoth) continue;
      return compute(multiply_add_function(), DType::kF32, {a, b, value(args[1 - k])});
    }
    return kNone;
  }

  ValueId compile_instruction(const Instruction& instruction) {
    const DType type = instruction.type;
    switch (instruction.op) {
      case Op::kConstant: return constant(type, instruction.constant);
      case Op::kDim: return as(type, value_of(instruction.dim));
      case Op::kRealDim:
        return compute(index_function(type == DType::kF32 ? IndexOp::kBitsToF32 : IndexOp::kBitsToF64), type,
                       {integer_of(instruction.dim)});
      case Op::kResult: return emit({.kind = TileOpKind::kResult}, type, kAlongBoth);
      case Op::kLoad: {
        const Access from = access(instruction.buffer, instruction.storage, instruction.dim, instruction.guard,
                                   instruction.args.empty() ? -1 : instruction.args[0]);
        return emit({.kind = TileOpKind::kLoad, .access = from}, type, from.varies);
      }
      case Op::kCast: {
        const Instruction& operand = program_.code[instruction.args[0]];
        if (type == DType::kBool && operand.op == Op::kDim) return as(type, value_of(operand.dim));
        return as(type, value(instruction.args[0]));
      }
      default: break;
    }
    if (const ValueId pair = type == DType::kF32 ? compile_pair(instruction) : kNone; pair != kNone) return pair;
    std::vector<ValueId> in;
    for (const int arg : instruction.args) in.push_back(value(arg));
    const BlockFunction function = block_function(instruction.op, type, info(in.back()).type, instruction.storage);
    if (instruction.op == Op::kCheckIndex || instruction.op == Op::kCheckFinite)
      in.push_back(integer(instruction.constant.integer));
    return compute(function, type, std::move(in));
  }

  void write_all() {
    // Places come first, so that a value can be computed straight into its own.
    std::vector<Access> places;
    for (const Write& write : program_.writes) {
      places.push_back(access(write.buffer, write.storage, write.position, write.guard, write.indirect));
    }
    const auto first_after_places = static_cast<ValueId>(code_.values.size());
    for (size_t k = 0; k < places.size(); ++k) {
      const ValueId id = value(program_.writes[k].value);
      uint8_t directions = places[k].varies | varies(id);
      if (has_loops_ && !layout_.once_a_row[k]) directions |= kAlongLoop;
      std::vector<TileOp>& ops = ops_for(directions);
      const auto maker = std::ranges::find(ops, id, &TileOp::out);
      const bool is_alike = info(id).type == places[k].storage && varies(id) == places[k].varies;
      const bool placed = id >= first_after_places && maker != ops.end() && maker->kind == TileOpKind::kCompute &&
                          maker->access.buffer < 0 && is_alike && info(id).along_columns() && !layout_.ordered;
      if (placed) maker->access = places[k];
      ops.push_back({.kind = TileOpKind::kStore, .in = {id}, .access = places[k], .was_placed = placed});
    }
  }

  const Layout& layout_;
  const Program& program_;
  TileCode code_;
  std::vector<TileOp> before_loop_;
  std::vector<TileOp> loop_;
  std::vector<ValueId> compiled_;
  std::vector<int> uses_;
  std::unordered_map<Dim, ValueId> dims_;
  std::map<int64_t, ValueId> integers_;
  std::map<std::pair<int64_t, int64_t>, ValueId> row_indices_;
  uint64_t column_mask_ = 0;
  bool has_loops_;
};

}  // namespace

TileCode compile_tiles(const Layout& layout, int64_t rows, int64_t columns) {
  return TileCompiler(layout, rows, columns).compile();
}

}  // namespace pliant::cpu
