#include "backends/cpu/simd/elementwise.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

// After foreach_target.h, which must come before any other of Highway's per-target headers.
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

/// One row of an operand. A broadcast one is read from a copy in every lane, so that one loop serves both kinds.
class RowReader {
 public:
  HWY_INLINE void start(const Operand& operand, int64_t row) {
    data_ = operand.row<const float>(row);
    mask_ = operand.broadcast ? 0 : -1;
    if (operand.broadcast) {
      store(splat(*data_), lanes_);
      data_ = lanes_;
    }
  }
  HWY_INLINE Vector at(int64_t column) const { return load(data_ + (column & mask_)); }
  HWY_INLINE Vector first(int64_t column, int64_t count) const { return load_first(data_ + (column & mask_), count); }

 private:
  const float* data_;
  int64_t mask_;
  HWY_ALIGN float lanes_[kLanes];
};

template <auto kFunction, size_t... kOperand>
HWY_INLINE void apply_rows(const Block& block, std::index_sequence<kOperand...> /*operands*/) {
  const int64_t columns = block.columns;
  const int64_t whole = columns / kLanes * kLanes;
  RowReader in[sizeof...(kOperand)];
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* out = block.out.row<float>(row);
    (in[kOperand].start(block.in[kOperand], row), ...);
    for (int64_t k = 0; k < whole; k += kLanes) store(kFunction(in[kOperand].at(k)...), out + k);
    if (whole < columns) {
      store_first(kFunction(in[kOperand].first(whole, columns - whole)...), out + whole, columns - whole);
    }
  }
}

template <auto kFunction, size_t kOperands>
void apply(const Block& block) {
  apply_rows<kFunction>(block, std::make_index_sequence<kOperands>());
}

HWY_INLINE Vector negative(Vector a) { return hn::Neg(a); }
HWY_INLINE Vector absolute(Vector a) { return hn::Abs(a); }
HWY_INLINE Vector square_root(Vector a) { return hn::Sqrt(a); }
HWY_INLINE Vector sum(Vector a, Vector b) { return a + b; }
HWY_INLINE Vector difference(Vector a, Vector b) { return a - b; }
HWY_INLINE Vector product(Vector a, Vector b) { return a * b; }
HWY_INLINE Vector quotient(Vector a, Vector b) { return a / b; }
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vector select_less(Vector a, Vector b, Vector c, Vector d) { return hn::IfThenElse(a < b, c, d); }

/// One lane at a time, for the vectors that leave the range in which Highway's functions hold.
HWY_NOINLINE Vector lane_by_lane(Vector x, float (*function)(float)) {
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = function(lane);
  return load(lanes);
}

HWY_INLINE bool is_modest_angle(Vector x) { return hn::AllTrue(kFloats, hn::Abs(x) < splat(1000.0F)); }
HWY_INLINE Vector sine(Vector x) { return is_modest_angle(x) ? hn::Sin(kFloats, x) : lane_by_lane(x, sinf); }
HWY_INLINE Vector cosine(Vector x) { return is_modest_angle(x) ? hn::Cos(kFloats, x) : lane_by_lane(x, cosf); }

HWY_INLINE Vector logarithm(Vector x) {
  const auto is_normal =
      hn::And(x >= splat(std::numeric_limits<float>::min()), x <= splat(std::numeric_limits<float>::max()));
  return hn::AllTrue(kFloats, is_normal) ? hn::Log(kFloats, x) : lane_by_lane(x, logf);
}

void select_block(const Block& block) {
  constexpr hn::Rebind<uint8_t, FloatTag> kBytes;
  RowReader then;
  RowReader otherwise;
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* out = block.out.row<float>(row);
    const auto* condition = block.in[0].row<const uint8_t>(row);
    int64_t k = 0;
    if (block.in[0].broadcast) {
      then.start(block.in[*condition != 0 ? 1 : 2], row);
      for (; k + kLanes <= block.columns; k += kLanes) store(then.at(k), out + k);
      if (k < block.columns) store_first(then.first(k, block.columns - k), out + k, block.columns - k);
      continue;
    }
    then.start(block.in[1], row);
    otherwise.start(block.in[2], row);
    for (; k + kLanes <= block.columns; k += kLanes) {
      const auto is_false = hn::PromoteTo(kInts, hn::LoadU(kBytes, condition + k)) == hn::Zero(kInts);
      store(hn::IfThenElse(hn::RebindMask(kFloats, is_false), otherwise.at(k), then.at(k)), out + k);
    }
    for (; k < block.columns; ++k) out[k] = hn::GetLane((condition[k] != 0 ? then : otherwise).first(k, 1));
  }
}

template <auto kCombine>
HWY_INLINE void reduce_rows(const Block& block, float identity) {
  const int64_t columns = block.columns;
  RowReader in;
  for (int64_t row = 0; row < block.rows; ++row) {
    in.start(block.in[0], row);
    Vector a = splat(identity);
    Vector b = a;
    int64_t k = 0;
    for (; k + 4 * kLanes <= columns; k += 4 * kLanes) {
      a = kCombine(a, kCombine(in.at(k), in.at(k + kLanes)));
      b = kCombine(b, kCombine(in.at(k + 2 * kLanes), in.at(k + 3 * kLanes)));
    }
    for (; k + kLanes <= columns; k += kLanes) a = kCombine(a, in.at(k));
    if (k < columns) {
      b = hn::IfThenElse(hn::FirstN(kFloats, static_cast<size_t>(columns - k)), kCombine(b, in.first(k, columns - k)),
                         b);
    }
    a = kCombine(a, b);
    // Any NaN shows in the sum of the lanes that hold one.
    const Vector nan = hn::SumOfLanes(kFloats, hn::IfThenElseZero(hn::IsNaN(a), a));
    auto* out = block.out.row<float>(row);
    if (identity == 0) {
      *out += hn::GetLane(hn::SumOfLanes(kFloats, a));
    } else {
      const Vector extreme = identity > 0 ? hn::MinOfLanes(kFloats, a) : hn::MaxOfLanes(kFloats, a);
      *out = hn::GetLane(kCombine(splat(*out), extreme + nan));
    }
  }
}

void reduce_sum(const Block& block) { reduce_rows<sum>(block, 0); }
void reduce_min(const Block& block) { reduce_rows<least>(block, std::numeric_limits<float>::infinity()); }
void reduce_max(const Block& block) { reduce_rows<greatest>(block, -std::numeric_limits<float>::infinity()); }

#if HWY_TARGET != HWY_SCALAR
HWY_INLINE void transpose_4x4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  constexpr hn::FixedTag<float, 4> kQuad;
  const auto a = hn::LoadU(kQuad, from);
  const auto b = hn::LoadU(kQuad, from + from_stride);
  const auto c = hn::LoadU(kQuad, from + 2 * from_stride);
  const auto d = hn::LoadU(kQuad, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(kQuad, a, c);
  const auto bd_low = hn::InterleaveLower(kQuad, b, d);
  const auto ac_high = hn::InterleaveUpper(kQuad, a, c);
  const auto bd_high = hn::InterleaveUpper(kQuad, b, d);
  hn::StoreU(hn::InterleaveLower(kQuad, ac_low, bd_low), kQuad, to);
  hn::StoreU(hn::InterleaveUpper(kQuad, ac_low, bd_low), kQuad, to + to_stride);
  hn::StoreU(hn::InterleaveLower(kQuad, ac_high, bd_high), kQuad, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(kQuad, ac_high, bd_high), kQuad, to + 3 * to_stride);
}
#endif

HWY_INLINE void transpose_patch(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                                int64_t columns) {
  int64_t whole_rows = 0;
  int64_t whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  whole_rows = rows / 4 * 4;
  whole_columns = columns / 4 * 4;
  for (int64_t c = 0; c < whole_columns; c += 4) {
    for (int64_t r = 0; r < whole_rows; r += 4) {
      transpose_4x4(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
    }
  }
#endif
  for (int64_t r = whole_columns == columns ? whole_rows : 0; r < rows; ++r) {
    for (int64_t c = r < whole_rows ? whole_columns : 0; c < columns; ++c) {
      std::memcpy(to + c * to_stride + r, from + r * from_stride + c, sizeof(float));
    }
  }
}

}  // namespace

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  // A patch uses whole cache lines on both sides.
  constexpr int64_t kPatch = 16;
  for (int64_t r = 0; r < rows; r += kPatch) {
    for (int64_t c = 0; c < columns; c += kPatch) {
      transpose_patch(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride,
                      HWY_MIN(kPatch, rows - r), HWY_MIN(kPatch, columns - c));
    }
  }
}

BlockFunction vector_function(Op op) {
  switch (op) {
    case Op::kNeg: return apply<negative, 1>;
    case Op::kAbs: return apply<absolute, 1>;
    case Op::kSqrt: return apply<square_root, 1>;
    case Op::kExp: return apply<exp, 1>;
    case Op::kLog: return apply<logarithm, 1>;
    case Op::kSin: return apply<sine, 1>;
    case Op::kCos: return apply<cosine, 1>;
    case Op::kTanh: return apply<tanh, 1>;
    case Op::kErf: return apply<erf, 1>;
    case Op::kSigmoid: return apply<sigmoid, 1>;
    case Op::kGelu: return apply<gelu, 1>;
    case Op::kGeluTanh: return apply<gelu_tanh, 1>;
    case Op::kAdd: return apply<sum, 2>;
    case Op::kSub: return apply<difference, 2>;
    case Op::kMul: return apply<product, 2>;
    case Op::kDiv: return apply<quotient, 2>;
    case Op::kMin: return apply<least, 2>;
    case Op::kMax: return apply<greatest, 2>;
    case Op::kSelect: return select_block;
    case Op::kReduceSum: return reduce_sum;
    case Op::kReduceMin: return reduce_min;
    case Op::kReduceMax: return reduce_max;
    default: return nullptr;
  }
}

BlockFunction multiply_add_function() { return apply<multiply_add, 3>; }
BlockFunction select_less_function() { return apply<select_less, 4>; }

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(vector_function);
HWY_EXPORT(multiply_add_function);
HWY_EXPORT(select_less_function);
HWY_EXPORT(transpose);

BlockFunction vector_function(Op op) { return HWY_DYNAMIC_DISPATCH(vector_function)(op); }
BlockFunction multiply_add_function() { return HWY_DYNAMIC_DISPATCH(multiply_add_function)(); }
BlockFunction select_less_function() { return HWY_DYNAMIC_DISPATCH(select_less_function)(); }

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, from_stride, to, to_stride, rows, columns);
}

void copy_matrix(const float* from, int64_t row_stride, int64_t column_stride, float* to, int64_t to_stride,
                 int64_t rows, int64_t columns) {
  if (column_stride == 1) return copy_rows(from, row_stride, to, to_stride, rows, columns);
  if (row_stride == 1) return transpose(from, column_stride, to, to_stride, columns, rows);
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) to[r * to_stride + c] = from[r * row_stride + c * column_stride];
  }
}

}  // namespace pliant::cpu
#endif
