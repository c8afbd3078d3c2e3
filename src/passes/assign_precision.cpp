#include <algorithm>
#include <unordered_map>

#include "base/pattern.h"
#include "passes/editing.h"
#include "passes/passes.h"
#include "passes/value_ranges.h"

// Arithmetic is always in fp32; only storage changes. 16 bits are used where they pay, on the way from one product to
// the next. What comes before the first product or after the last stays in fp32, so coordinates keep their meaning. So
// does whatever is known to outgrow fp16, until something brings it back into range.
namespace pliant {
namespace {

/// A product with a shorter inner axis gains nothing from 16 bits, and is usually one of coordinates.
constexpr int64_t kShortestNarrowProduct = 8;
constexpr int64_t kLargeTable = int64_t{1} << 17;

std::vector<View*> operands_of(Step& step) {
  std::vector<View*> views = views_of(step.primitive);
  views.resize(std::min<size_t>(views.size(), 3));  // not attention's bias, which is often a mask of huge numbers
  return views;
}

std::vector<bool> find_kept_steps(const Plan& plan, const std::vector<std::string>& patterns) {
  std::vector<bool> kept;
  for (const Step& step : plan.steps) {
    kept.push_back(std::ranges::any_of(step.nodes, [&](const std::string& node) {
      return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_pattern(node, pattern); });
    }));
  }
  return kept;
}

class Narrower {
 public:
  Narrower(Plan& plan, const PrecisionOptions& options)
      : plan_(plan),
        narrow_(options.narrow),
        uses_(plan),
        kept_(find_kept_steps(plan, options.keep_fp32)),
        huge_(find_huge_buffers(plan, narrow_, kept_)),
        wide_(find_exact_buffers(plan)),
        narrow_step_(plan.steps.size()),
        feeds_product_(plan.buffers.size()) {}

  void run() {
    for (size_t i = plan_.steps.size(); i-- > 0;) {
      Step& step = plan_.steps[i];
      narrow_step_[i] = !kept_[i] && suits_16_bits(step);
      const std::vector<BufferId> read = buffers_read(step), written = buffers_written(step);
      if (narrow_step_[i] || std::ranges::any_of(written, [&](BufferId id) { return feeds_product(id); }))
        mark(read, feeds_product_);
      if (!kept_[i]) continue;
      mark(read, wide_);
      mark(written, wide_);
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) narrow_results(i);
    narrow_operands();
  }

 private:
  static void mark(const std::vector<BufferId>& ids, std::vector<bool>& flags) {
    for (const BufferId id : ids) flags[static_cast<size_t>(id)] = true;
  }

  bool is_huge(BufferId id) const { return huge_[static_cast<size_t>(id)]; }
  bool must_stay_wide(BufferId id) const { return is_huge(id) || wide_[static_cast<size_t>(id)]; }
  bool feeds_product(BufferId id) const { return feeds_product_[static_cast<size_t>(id)]; }
  bool is_constant(BufferId id) const { return plan_.buffer(id).role == BufferRole::kConstant; }
  bool is_narrow(BufferId id) const { return plan_.buffer(id).type == narrow_; }

  bool suits_16_bits(Step& step) const {
    if (const auto* matmul = std::get_if<MatMul>(&step.primitive)) {
      if (less(matmul->a.shape.back(), kShortestNarrowProduct) == 1) return false;
    }
    // A library may round its sums before the epilogue sees them, and those of whole numbers must be exact.
    const auto takes_whole_sums = [](const Store& store) {
      return contains(store.value, [](const Expr& part) {
        return part->op == Op::kCast && part->type == DType::kI64 && part->args[0]->op == Op::kResult;
      });
    };
    if (std::ranges::any_of(step.stores, takes_whole_sums)) return false;
    const std::vector<View*> operands = operands_of(step);
    return !operands.empty() && std::ranges::none_of(operands, [&](const View* view) {
      return is_huge(view->buffer) || compute_type(plan_.buffer(view->buffer).type) != DType::kF32;
    });
  }

  bool may_narrow(BufferId id) const {
    const Buffer& buffer = plan_.buffer(id);
    return buffer.role == BufferRole::kTemporary && buffer.type == DType::kF32 && feeds_product(id) &&
           !must_stay_wide(id) && !uses_.is_pinned(id);
  }

  void narrow_results(size_t number) {
    const Step& step = plan_.steps[number];
    const bool follows_narrow =
        is_map(step) ? std::ranges::any_of(loads_of(step), [&](const Expr& load) { return is_narrow(load->buffer); })
                     : narrow_step_[number];
    for (const BufferId id : buffers_written(step)) {
      const bool only_an_operand =
          std::ranges::all_of(uses_.readers(id), [&](size_t reader) { return is_narrow_operand(id, reader); });
      if (may_narrow(id) && (follows_narrow || only_an_operand)) plan_.buffer(id).type = narrow_;
    }
  }

  bool is_narrow_operand(BufferId id, size_t reader) const {
    return narrow_step_[reader] &&
           std::ranges::any_of(operands_of(plan_.steps[reader]), [&](const View* view) { return view->buffer == id; });
  }

  /// Weights are rounded, and what others need in fp32 gets a narrow twin.
  void narrow_operands() {
    std::vector<Step> steps;
    std::unordered_map<BufferId, BufferId> twins;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      Step& step = plan_.steps[i];
      for (View* view : narrow_step_[i] ? operands_of(step) : std::vector<View*>{}) {
        if (is_narrow(view->buffer)) continue;
        if (!twins.contains(view->buffer)) twins[view->buffer] = make_twin(view->buffer, step, steps);
        view->buffer = twins.at(view->buffer);
      }
      if (narrow_step_[i] && is_narrow(step.stores[0].place->buffer)) narrow_tables(step);
      steps.push_back(std::move(step));
    }
    plan_.steps = std::move(steps);
  }

  /// A constant as large as an activation, such as a position embedding, costs as much to read as one.
  void narrow_tables(const Step& step) {
    for (const Expr& load : loads_of(step)) {
      Buffer& table = plan_.buffer(load->buffer);
      if (is_constant(load->buffer) && table.type == DType::kF32 && table.data.count() >= kLargeTable &&
          uses_.readers(load->buffer).size() == 1 && !must_stay_wide(load->buffer)) {
        table.type = narrow_;
      }
    }
  }

  BufferId make_twin(BufferId id, const Step& reader, std::vector<Step>& steps) {
    const Buffer original = plan_.buffer(id);
    if (is_constant(id)) {
      const BufferId twin = plan_.add_constant(original.data, original.name);
      plan_.buffer(twin).type = narrow_;
      return twin;
    }
    const BufferId twin = plan_.add_temporary(narrow_, original.shape);
    const Dims indices = plan_.dims->indices(original.shape);
    steps.push_back({Map{}, original.shape, {{plan_.load(twin, indices), plan_.load(id, indices)}}, reader.nodes});
    return twin;
  }

  Plan& plan_;
  DType narrow_;
  Uses uses_;
  std::vector<bool> kept_;  // by step
  std::vector<bool> huge_;
  /// Stored in fp32 for the sake of its digits. Unlike a huge one, a product may take a rounded copy of it.
  std::vector<bool> wide_;
  std::vector<bool> narrow_step_;
  std::vector<bool> feeds_product_;
};

}  // namespace

void assign_precision(Plan& plan, const PrecisionOptions& options) {
  // What a file declares for its weights and temporaries does not bind us: fp32 means fp32 throughout.
  for (Buffer& buffer : plan.buffers) {
    const bool is_ours = buffer.role == BufferRole::kTemporary || buffer.role == BufferRole::kConstant;
    if (is_ours && is_float(buffer.type)) buffer.type = compute_type(buffer.type);
  }
  if (options.narrow != DType::kF32) Narrower(plan, options).run();
}

}  // namespace pliant
