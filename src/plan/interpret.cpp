#include "plan/interpret.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/element.h"
#include "base/fail.h"
#include "base/parallel.h"
#include "plan/faults.h"
#include "plan/program.h"
#include "plan/routines/host.h"
#include "plan/scalar.h"
#include "shape/evaluate.h"
#include "shape/real.h"

namespace pliant {
namespace {

using Point = std::vector<int64_t>;

/// Calls `action` at each point of the first `rank` axes of `shape`, in row-major order.
template <typename Action>
void for_each_point(const Shape& shape, size_t rank, Point& point, Action action) {
  if (std::any_of(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(rank), [](int64_t size) { return size <= 0; }))
    return;
  std::fill_n(point.begin(), rank, 0);
  for (bool more = true; more;) {
    action();
    more = false;
    for (size_t axis = rank; axis-- > 0 && !more;) {
      more = ++point[axis] < shape[axis];
      if (!more) point[axis] = 0;
    }
  }
}

class Memory {
 public:
  Memory(const Plan& plan, std::span<const int64_t> symbols, std::span<void* const> addresses)
      : plan_(plan), symbols_(symbols), addresses_(addresses) {}

  Scalar read(BufferId id, int64_t position) const {
    const Buffer& buffer = plan_.buffer(id);
    if (buffer.role != BufferRole::kConstant) return read_scalar(buffer.type, address(id), position);
    const Scalar value = read_scalar(buffer.data.type(), buffer.data.data(), position);
    if (buffer.data.type() == buffer.type) return value;
    return apply_scalar(Op::kNarrow, compute_type(buffer.type), compute_type(buffer.type), buffer.type, {&value, 1});
  }

  void* address(BufferId id) const { return addresses_[static_cast<size_t>(id)]; }
  int64_t count(BufferId id) const { return element_count(evaluate(plan_.buffer(id).shape, symbols_)); }
  std::span<const int64_t> symbols() const { return symbols_; }

 private:
  const Plan& plan_;
  std::span<const int64_t> symbols_;
  std::span<void* const> addresses_;
};

/// A view at concrete sizes.
struct Array {
  Array(const Memory& from, const View& view)
      : memory(from),
        buffer(view.buffer),
        offset(evaluate(view.offset, from.symbols())),
        shape(evaluate(view.shape, from.symbols())),
        strides(evaluate(view.strides, from.symbols())) {}

  /// The element at [point's batch axes..., row, column].
  double matrix(const Point& point, int64_t row, int64_t column) const {
    const size_t batch = shape.size() - 2;
    int64_t position = offset + row * strides[batch] + column * strides[batch + 1];
    for (size_t axis = 0; axis < batch; ++axis) position += point[axis] * strides[axis];
    return memory.read(buffer, position).real;
  }

  const Memory& memory;
  BufferId buffer;
  int64_t offset;
  Shape shape;
  Shape strides;
};

/// Fills one row of a primitive's result, along the step's last axis.
using RowFunction = std::function<void(const Point&, std::vector<double>&)>;

/// The other primitives have no result.
RowFunction rows_of(const Memory& /*memory*/, const auto& /*primitive*/) { return nullptr; }

RowFunction rows_of(const Memory& memory, const MatMul& matmul) {
  return [a = Array(memory, matmul.a), b = Array(memory, matmul.b), right = std::vector<double>()](
             const Point& point, std::vector<double>& row) mutable {
    const int64_t m = point[point.size() - 2];
    if (m == 0 ||
        right.empty()) {  // folding constants spends its time here, so each right-hand matrix is read just once
      right.clear();
      for (int64_t n = 0; n < b.shape.back(); ++n) {
        for (int64_t k = 0; k < a.shape.back(); ++k) right.push_back(b.matrix(point, k, n));
      }
    }
    std::vector<double> left;
    for (int64_t k = 0; k < a.shape.back(); ++k) left.push_back(a.matrix(point, m, k));
    for (size_t n = 0; n < row.size(); ++n)
      row[n] = std::transform_reduce(left.begin(), left.end(), right.data() + n * left.size(), 0.0);
  };
}

RowFunction rows_of(const Memory& memory, const Conv& conv) {
  return [&memory, &conv, input = Array(memory, conv.input), weights = Array(memory, conv.weights),
          pads = evaluate(conv.pads_before, memory.symbols())](const Point& point, std::vector<double>& row) {
    std::fill(row.begin(), row.end(), 0);
    const Shape kernel(weights.shape.begin() + 1, weights.shape.end() - 1);
    const int64_t channels = weights.shape.back();
    const int64_t outputs_per_group = weights.shape[0] / conv.groups;
    Point tap(kernel.size());
    for_each_point(kernel, kernel.size(), tap, [&] {
      int64_t pixel = input.offset + point[0] * input.strides[0];
      int64_t weight = weights.offset;
      for (size_t axis = 0; axis < kernel.size(); ++axis) {
        const int64_t at = point[axis + 1] * conv.strides[axis] + tap[axis] * conv.dilations[axis] - pads[axis];
        if (at < 0 || at >= input.shape[axis + 1]) return;
        pixel += at * input.strides[axis + 1];
        weight += tap[axis] * weights.strides[axis + 1];
      }
      for (int64_t o = 0; o < weights.shape[0]; ++o) {
        for (int64_t c = 0; c < channels; ++c) {
          row[static_cast<size_t>(o)] +=
              memory.read(input.buffer, pixel + (o / outputs_per_group * channels + c) * input.strides.back()).real *
              memory.read(weights.buffer, weight + o * weights.strides[0] + c * weights.strides.back()).real;
        }
      }
    });
  };
}

RowFunction rows_of(const Memory& memory, const Attention& attention) {
  const std::optional<Array> bias = attention.bias ? std::optional(Array(memory, *attention.bias)) : std::nullopt;
  return [&memory, &attention, bias, q = Array(memory, attention.q), k = Array(memory, attention.k),
          v = Array(memory, attention.v)](const Point& point, std::vector<double>& row) {
    const int64_t query = point[point.size() - 2];
    const int64_t head_size = q.shape.back();
    std::vector<double> scores;
    for (int64_t key = 0; key < k.shape[k.shape.size() - 2]; ++key) {
      double score = bias ? bias->matrix(point, query, key) : 0;
      for (int64_t d = 0; d < head_size; ++d) {
        double factor = attention.scale * k.matrix(point, key, d);
        if (const auto& grid = attention.positions) {
          const int64_t down = query / grid->width - key / grid->width + grid->height - 1;
          const int64_t across = query % grid->width - key % grid->width + grid->width - 1;
          factor += memory.read(grid->rows, down * head_size + d).real +
                    memory.read(grid->columns, across * head_size + d).real;
        }
        score += q.matrix(point, query, d) * factor;
      }
      scores.push_back(score);
    }
    std::fill(row.begin(), row.end(), 0);
    if (scores.empty()) return;
    const double largest = *std::max_element(scores.begin(), scores.end());
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - largest);
    for (size_t key = 0; key < scores.size(); ++key) {
      for (size_t d = 0; d < row.size(); ++d) {
        row[d] += scores[key] / total * v.matrix(point, static_cast<int64_t>(key), static_cast<int64_t>(d));
      }
    }
  };
}

/// Walks a step row by row. Each row is passed over once for each stage of reductions, and once more to store.
class Interpreter {
 public:
  Interpreter(const Plan& plan, const Step& step, const Memory& memory)
      : memory_(memory),
        program_(make_program(plan, step)),
        shape_(evaluate(step.shape, memory.symbols())),
        values_(program_.code.size()) {
    if (shape_.empty()) shape_ = {1};
    point_.resize(shape_.size());
    for (const Instruction& instruction : program_.code) {
      accesses_.push_back(add_access(instruction.buffer, instruction.dim, instruction.guard));
      stages_ = std::max(stages_, instruction.stage);
    }
    for (const Write& write : program_.writes)
      accesses_.push_back(add_access(write.buffer, write.position, write.guard));
    slots_.resize(dims_.size());
    primitive_ = std::visit([&](const auto& primitive) { return rows_of(memory, primitive); }, step.primitive);
    if (primitive_) results_.resize(static_cast<size_t>(shape_.back()));
  }

  /// Runs one of `parts` equal shares of the rows.
  void run(int64_t part, int64_t parts) {
    const int64_t rows = element_count(Shape(shape_.begin(), shape_.end() - 1));
    int64_t row = 0;
    for_each_point(shape_, shape_.size() - 1, point_, [&] {
      if (row++ * parts / rows != part) return;
      if (primitive_) primitive_(point_, results_);
      for (int stage = 0; stage < stages_; ++stage) reduce_row(stage);
      store_row();
    });
  }

 private:
  struct Access {
    size_t position;
    size_t guard;
    int64_t count;
  };

  Access add_access(BufferId buffer, Dim position, Dim guard) {
    return {dims_.add(position), dims_.add(guard), buffer >= 0 ? memory_.count(buffer) : 0};
  }

  int64_t position_of(const Access& access, int indirect) const {
    const int64_t position = slots_[access.position] + (indirect >= 0 ? value(indirect).integer : 0);
    if (position < 0 || position >= access.count)
      fail_internal("a step reached element {} of {}", position, access.count);
    return position;
  }

  Scalar value(int number) const { return values_[static_cast<size_t>(number)]; }
  bool varies_along_row(uint64_t mask) const { return ((mask >> (shape_.size() - 1)) & 1U) != 0; }

  Scalar compute(const Instruction& instruction, const Access& access) const {
    switch (instruction.op) {
      case Op::kConstant: return instruction.constant;
      case Op::kDim: return {.integer = slots_[access.position]};
      case Op::kRealDim: return rounded(instruction.type, real_value(slots_[access.position]));
      case Op::kResult: return rounded(instruction.type, results_[static_cast<size_t>(point_.back())]);
      case Op::kLoad:
        if (slots_[access.guard] == 0) return {};
        return memory_.read(instruction.buffer,
                            position_of(access, instruction.args.empty() ? -1 : instruction.args[0]));
      default: break;
    }
    std::array<Scalar, 3> args;
    for (size_t i = 0; i < instruction.args.size(); ++i) args[i] = value(instruction.args[i]);
    if (instruction.op == Op::kCheckFinite && !std::isfinite(args[0].real))
      fail_on_non_finite(instruction.constant.integer);
    if (instruction.op == Op::kCheckIndex && (args[0].integer < -args[1].integer || args[0].integer >= args[1].integer))
      fail_on_index(instruction.constant.integer, args[0].integer, args[1].integer);
    const DType operand_type = program_.code[static_cast<size_t>(instruction.args.back())].type;
    return apply_scalar(instruction.op, instruction.type, operand_type, instruction.storage,
                        {args.data(), instruction.args.size()});
  }

  static Scalar rounded(DType type, double real) { return {type == DType::kF32 ? static_cast<float>(real) : real}; }

  /// Computes all that is known once the reductions of `stage` are. An empty row has only what is the same along it.
  void compute_point(int stage) {
    dims_.run(memory_.symbols(), point_, slots_);
    for (size_t i = 0; i < program_.code.size(); ++i) {
      const Instruction& instruction = program_.code[i];
      if (instruction.stage > stage || is_reduction(instruction.op)) continue;
      if (shape_.back() > 0 || !varies_along_row(instruction.index_mask))
        values_[i] = compute(instruction, accesses_[i]);
    }
  }

  void reduce_row(int stage) {
    std::vector<size_t> reductions;
    for (size_t i = 0; i < program_.code.size(); ++i) {
      if (!is_reduction(program_.code[i].op) || program_.code[i].stage != stage + 1) continue;
      reductions.push_back(i);
      values_[i] = identity_of(program_.code[i].op, program_.code[i].type);
    }
    for (point_.back() = 0; point_.back() < shape_.back(); ++point_.back()) {
      compute_point(stage);
      for (const size_t i : reductions) {
        const Instruction& reduction = program_.code[i];
        const DType type = is_float(reduction.type) ? DType::kF64 : reduction.type;  // an oracle should not drift
        values_[i] =
            apply_scalar(combiner_of(reduction.op), type, type, type, std::array{values_[i], value(reduction.args[0])});
      }
    }
    for (const size_t i : reductions) {
      if (is_float(program_.code[i].type)) values_[i] = rounded(program_.code[i].type, values_[i].real);
    }
  }

  void store_row() {
    const auto is_once_a_row = [&](const Write& write) {
      return stages_ > 0 && write.indirect < 0 && !varies_along_row(write.position.index_mask()) && shape_.back() != 1;
    };
    const bool only_once = std::all_of(program_.writes.begin(), program_.writes.end(), is_once_a_row);
    const int64_t length = only_once ? 1 : std::max<int64_t>(shape_.back(), stages_ > 0 ? 1 : 0);
    for (point_.back() = 0; point_.back() < length; ++point_.back()) {
      compute_point(stages_);
      for (size_t i = 0; i < program_.writes.size(); ++i) {
        const Write& write = program_.writes[i];
        const Access& access = accesses_[program_.code.size() + i];
        if (slots_[access.guard] == 0 || (shape_.back() == 0 && !is_once_a_row(write))) continue;
        write_scalar(write.storage, memory_.address(write.buffer), position_of(access, write.indirect),
                     value(write.value));
      }
    }
  }

  const Memory& memory_;
  Program program_;
  Shape shape_;
  Point point_;
  std::vector<Scalar> values_;
  DimProgram dims_;
  std::vector<int64_t> slots_;
  std::vector<Access> accesses_;  // one for each instruction, then one for each write
  int stages_ = 0;
  RowFunction primitive_;
  std::vector<double> results_;
};

void run_routine(const Plan& plan, const Routine& routine, const Memory& memory) {
  const auto tensor_of = [&](BufferId id) {
    const Buffer& buffer = plan.buffer(id);
    if (buffer.role == BufferRole::kConstant) return gather_constant(plan, plan.dense_view(id), buffer.type);
    return Tensor(buffer.type, evaluate(buffer.shape, memory.symbols()), memory.address(id));
  };
  HostCall call{.for_each = [](int64_t count, const auto& work) {
    for (int64_t task = 0; task < count; ++task) work(task);
  }};
  std::ranges::transform(routine.operands, std::back_inserter(call.operands), tensor_of);
  std::ranges::transform(routine.results, std::back_inserter(call.results), tensor_of);
  run_on_host(*routine.algorithm, call);
}

template <size_t kBytes>
void copy_strided(char* to, const char* from, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, from + i * stride * int64_t{kBytes}, kBytes);
}

}  // namespace

void interpret(const Plan& plan, const Step& step, std::span<const int64_t> symbols, std::span<void* const> memory) {
  const Memory access(plan, symbols, memory);
  if (const auto* routine = std::get_if<Routine>(&step.primitive)) return run_routine(plan, *routine, access);
  constexpr int64_t kPointsInAPart = 1 << 15;
  constexpr int64_t kMostParts = 16;
  // Indices that come from data may repeat, and then the order of the stores matters.
  const bool scatters = std::any_of(step.stores.begin(), step.stores.end(),
                                    [](const Store& store) { return !store.place->args.empty(); });
  const int64_t parts =
      scatters ? 1 : std::clamp<int64_t>(evaluate(product(step.shape), symbols) / kPointsInAPart, 1, kMostParts);
  run_in_parallel(static_cast<size_t>(parts),
                  [&](size_t part) { Interpreter(plan, step, access).run(static_cast<int64_t>(part), parts); });
}

Tensor gather_constant(const Plan& plan, const View& view, DType type) {
  const Buffer& buffer = plan.buffer(view.buffer);
  const Shape shape = evaluate(view.shape, {});
  const Shape strides = evaluate(view.strides, {});
  const Tensor result(buffer.data.type(), shape);
  const auto element = static_cast<int64_t>(size_of(result.type()));
  const size_t outer = shape.empty() ? 0 : shape.size() - 1;
  const int64_t length = shape.empty() ? 1 : shape.back();
  const int64_t stride = shape.empty() ? 1 : strides.back();
  char* to = static_cast<char*>(result.data());
  Point point(shape.size());
  for_each_point(shape, outer, point, [&] {
    int64_t position = view.offset.constant();
    for (size_t axis = 0; axis < outer; ++axis) position += point[axis] * strides[axis];
    const char* from = static_cast<const char*>(buffer.data.data()) + position * element;
    switch (element) {
      case 1: copy_strided<1>(to, from, length, stride); break;
      case 2: copy_strided<2>(to, from, length, stride); break;
      case 4: copy_strided<4>(to, from, length, stride); break;
      default: copy_strided<8>(to, from, length, stride);
    }
    to += length * element;
  });
  return result.converted(buffer.type).converted(type);
}

}  // namespace pliant
