#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <unordered_map>

#include "base/half.h"
#include "base/parallel.h"
#include "passes/editing.h"
#include "passes/passes.h"
#include "plan/algorithm.h"

// Arithmetic is always in fp32; only storage changes. fp16 is used where it pays, on the way from one product to the
// next. What comes before the first product or after the last stays in fp32, so coordinates keep their meaning. So does
// whatever is known to outgrow fp16, until something brings it back into range.
namespace pliant {
namespace {

/// A product with a shorter inner axis gains nothing from fp16, and is usually one of coordinates.
constexpr int64_t kShortestHalfProduct = 8;
constexpr int64_t kLargeTable = int64_t{1} << 17;

bool fits_in_half(const Tensor& tensor) {
  if (!is_float(tensor.type()) || tensor.type() == DType::kF16) return true;
  const Tensor singles = tensor.converted(DType::kF32);
  const auto* bytes = static_cast<const char*>(singles.data());
  const auto too_large = [&](int64_t i) {
    int32_t bits = 0;
    std::memcpy(&bits, bytes + 4 * i, 4);
    return (bits & 0x7fffffff) > std::bit_cast<int32_t>(kLargestHalf) ? 1 : 0;
  };
  constexpr int64_t kBlock = 64;  // a fixed count lets the compiler use vectors
  int32_t found = 0;
  int64_t done = 0;
  for (; done + kBlock <= singles.count(); done += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) found |= too_large(done + i);
  }
  for (; done < singles.count(); ++done) found |= too_large(done);
  return found == 0;
}

std::vector<View*> operands_of(Step& step) {
  std::vector<View*> views = views_of(step.primitive);
  views.resize(std::min<size_t>(views.size(), 3));  // not attention's bias, which is often a mask of huge numbers
  return views;
}

class HalfAssigner {
 public:
  explicit HalfAssigner(Plan& plan)
      : plan_(plan),
        uses_(plan),
        half_step_(plan.steps.size()),
        feeds_product_(plan.buffers.size()),
        huge_(plan.buffers.size()) {}

  void run() {
    run_in_parallel(huge_.size(), [&](size_t number) {
      const auto id = static_cast<BufferId>(number);
      huge_[number] = is_constant(id) && !uses_.readers(id).empty() && !fits_in_half(plan_.buffer(id).data);
    });
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      half_step_[i] = runs_in_half(plan_.steps[i]);
      mark_huge_results(plan_.steps[i]);
    }
    for (size_t i = plan_.steps.size(); i-- > 0;) {
      if (is_routine(plan_.steps[i])) continue;  // what is sorted or compared keeps its digits
      const std::vector<BufferId> written = buffers_written(plan_.steps[i]);
      if (half_step_[i] ||
          std::any_of(written.begin(), written.end(), [&](BufferId id) { return feeds_product(id); })) {
        for (const BufferId id : buffers_read(plan_.steps[i])) feeds_product_[static_cast<size_t>(id)] = true;
      }
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) narrow_results(i);
    narrow_operands();
  }

 private:
  bool is_huge(BufferId id) const { return huge_[static_cast<size_t>(id)]; }
  bool feeds_product(BufferId id) const { return feeds_product_[static_cast<size_t>(id)]; }
  bool is_constant(BufferId id) const { return plan_.buffer(id).role == BufferRole::kConstant; }

  bool runs_in_half(Step& step) const {
    if (const auto* matmul = std::get_if<MatMul>(&step.primitive)) {
      if (less(matmul->a.shape.back(), kShortestHalfProduct) == 1) return false;
    }
    const std::vector<View*> operands = operands_of(step);
    return !operands.empty() &&
           std::none_of(operands.begin(), operands.end(), [&](const View* view) { return is_huge(view->buffer); });
  }

  void mark_huge_results(const Routine& routine) {
    const auto* scatter = std::get_if<Scatter>(&routine.algorithm->kind);
    const bool keeps_range =
        std::holds_alternative<Recurrence>(routine.algorithm->kind) || (scatter != nullptr && !scatter->combine);
    if (keeps_range && std::ranges::none_of(routine.operands, [&](BufferId id) { return is_huge(id); })) return;
    for (const BufferId id : routine.results) huge_[static_cast<size_t>(id)] = is_float(plan_.buffer(id).type);
  }

  void mark_huge_results(const Step& step) {
    if (const auto* routine = std::get_if<Routine>(&step.primitive)) return mark_huge_results(*routine);
    // With no weights in it, nothing has trained a product to stay small: it is attention that is not normalised.
    const auto* matmul = std::get_if<MatMul>(&step.primitive);
    bool result_is_huge = matmul != nullptr && !is_constant(matmul->a.buffer) && !is_constant(matmul->b.buffer);
    if (std::holds_alternative<Attention>(step.primitive))
      result_is_huge = is_huge(std::get<Attention>(step.primitive).v.buffer);

    std::unordered_map<Expr, bool> huge;
    visit(expressions_of(step),
          [&](const Expr& expr) { huge[expr] = expr->op == Op::kResult ? result_is_huge : can_be_huge(expr, huge); });
    for (const Store& store : step.stores) {
      if (huge.at(store.value)) huge_[static_cast<size_t>(store.place->buffer)] = true;
    }
  }

  bool can_be_huge(const Expr& expr, const std::unordered_map<Expr, bool>& huge) const {
    const std::vector<Expr>& args = expr->args;
    const auto is_data = [](const Expr& part) { return part->op == Op::kLoad || part->op == Op::kResult; };
    const auto is_normaliser = [](const Expr& part) {
      return part->op == Op::kDiv && contains(part->args[1], [](const Expr& inner) { return is_reduction(inner->op); });
    };
    switch (expr->op) {
      case Op::kConstant: return std::abs(expr->constant.real) > kLargestHalf && std::isfinite(expr->constant.real);
      case Op::kLoad: return is_huge(expr->buffer);
      case Op::kExp:
      case Op::kPow:
      case Op::kReduceSum:
      case Op::kReduceProduct: return true;
      case Op::kSqrt:
      case Op::kLog:
      case Op::kSin:
      case Op::kCos:
      case Op::kAtan:
      case Op::kTanh:
      case Op::kErf:
      case Op::kSigmoid: return false;
      case Op::kDiv:
        if (contains(args[1], is_data)) return false;                                // a ratio
        return huge.at(args[0]->op == Op::kReduceSum ? args[0]->args[0] : args[0]);  // perhaps a mean
      case Op::kMul:
        if (args[0] == args[1]) return true;
        if (is_normaliser(args[0]) || is_normaliser(args[1])) return false;
        break;
      default: break;
    }
    return is_float(expr->type) && std::any_of(args.begin(), args.end(), [&](const Expr& arg) { return huge.at(arg); });
  }

  bool may_narrow(BufferId id) const {
    const Buffer& buffer = plan_.buffer(id);
    return buffer.role == BufferRole::kTemporary && buffer.type == DType::kF32 && feeds_product(id) && !is_huge(id) &&
           !uses_.is_pinned(id);
  }

  void narrow_results(size_t number) {
    const Step& step = plan_.steps[number];
    const std::vector<Expr> loads = loads_of(step);
    const bool reads_half = std::any_of(
        loads.begin(), loads.end(), [&](const Expr& load) { return plan_.buffer(load->buffer).type == DType::kF16; });
    for (const BufferId id : buffers_written(step)) {
      const auto& readers = uses_.readers(id);
      const bool only_an_operand =
          std::all_of(readers.begin(), readers.end(), [&](size_t reader) { return is_half_operand(id, reader); });
      if (may_narrow(id) && ((is_map(step) ? reads_half : half_step_[number]) || only_an_operand))
        plan_.buffer(id).type = DType::kF16;
    }
  }

  bool is_half_operand(BufferId id, size_t reader) const {
    const std::vector<View*> operands = operands_of(plan_.steps[reader]);
    return half_step_[reader] &&
           std::any_of(operands.begin(), operands.end(), [&](const View* view) { return view->buffer == id; });
  }

  /// Weights are rounded, and what others need in fp32 gets an fp16 twin.
  void narrow_operands() {
    std::vector<Step> steps;
    std::unordered_map<BufferId, BufferId> twins;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      Step& step = plan_.steps[i];
      for (View* view : half_step_[i] ? operands_of(step) : std::vector<View*>{}) {
        if (plan_.buffer(view->buffer).type == DType::kF16) continue;
        if (!twins.contains(view->buffer)) twins[view->buffer] = make_twin(view->buffer, step, steps);
        view->buffer = twins.at(view->buffer);
      }
      if (half_step_[i] && stores_half(step)) narrow_tables(step);
      steps.push_back(std::move(step));
    }
    plan_.steps = std::move(steps);
  }

  bool stores_half(const Step& step) const { return plan_.buffer(step.stores[0].place->buffer).type == DType::kF16; }

  /// A constant as large as an activation, such as a position embedding, costs as much to read as one.
  void narrow_tables(const Step& step) {
    for (const Expr& load : loads_of(step)) {
      Buffer& table = plan_.buffer(load->buffer);
      if (is_constant(load->buffer) && table.type == DType::kF32 && table.data.count() >= kLargeTable &&
          uses_.readers(load->buffer).size() == 1) {
        table.type = is_huge(load->buffer) ? DType::kF32 : DType::kF16;
      }
    }
  }

  BufferId make_twin(BufferId id, const Step& reader, std::vector<Step>& steps) {
    const Buffer original = plan_.buffer(id);
    if (is_constant(id)) {
      const BufferId twin = plan_.add_constant(original.data, original.name);
      plan_.buffer(twin).type = DType::kF16;
      return twin;
    }
    const BufferId twin = plan_.add_temporary(DType::kF16, original.shape);
    const Dims indices = plan_.dims->indices(original.shape);
    steps.push_back({Map{}, original.shape, {{plan_.load(twin, indices), plan_.load(id, indices)}}, reader.nodes});
    return twin;
  }

  Plan& plan_;
  Uses uses_;
  std::vector<bool> half_step_;
  std::vector<bool> feeds_product_;
  std::deque<bool> huge_;  // not packed into bits, since threads fill it
};

}  // namespace

void assign_precision(Plan& plan, bool half_precision) {
  // What a file declares for its weights and temporaries does not bind us: fp32 means fp32 throughout.
  for (Buffer& buffer : plan.buffers) {
    const bool is_ours = buffer.role == BufferRole::kTemporary || buffer.role == BufferRole::kConstant;
    if (is_ours && is_float(buffer.type)) buffer.type = compute_type(buffer.type);
  }
  if (half_precision) HalfAssigner(plan).run();
}

}  // namespace pliant
