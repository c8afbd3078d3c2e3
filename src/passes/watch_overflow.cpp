#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "base/element.h"
#include "base/text.h"
#include "passes/editing.h"
#include "passes/passes.h"
#include "plan/faults.h"

// A product passes an overflow on, so there is no need to look at every tensor. The outputs are watched, and the
// results of the last products, and of those after which a sigmoid, a clamp or a threshold would hide an infinity from
// the next. A check is part of a store's expression, and costs no launch and no memory traffic.
namespace pliant {
namespace {

constexpr size_t kMostNamedOutputs = 3;

bool has_epilogue(const Step& step) {
  return std::holds_alternative<MatMul>(step.primitive) || std::holds_alternative<Conv>(step.primitive);
}

bool holds_infinity(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.count() && is_float(tensor.type()); ++i) {
    if (std::isinf(read_real(tensor.type(), tensor.data(), i))) return true;
  }
  return false;
}

Expr checked(const Expr& value, int64_t site) {
  return Expr({.op = Op::kCheckFinite, .type = value->type, .args = {value}, .constant = {.integer = site}});
}

/// Whether `value` can be infinite, or NaN, where the parts that `is_source` picks are infinite.
bool passes_infinity(const Expr& value, const std::function<bool(const Expr&)>& is_source) {
  constexpr int kUp = 1, kDown = 2, kBoth = kUp | kDown;
  std::unordered_map<Expr, int> ways;
  const auto ways_of = [&](const Expr& part) {
    if (is_source(part)) return kBoth;
    if (!is_float(part->type)) return 0;
    const auto arg = [&](size_t k) { return ways.at(part->args[k]); };
    switch (part->op) {
      case Op::kAtan:
      case Op::kTanh:
      case Op::kErf:
      case Op::kSigmoid: return 0;
      case Op::kMax: return ((arg(0) | arg(1)) & kUp) | (arg(0) & arg(1));
      case Op::kMin: return ((arg(0) | arg(1)) & kDown) | (arg(0) & arg(1));
      case Op::kDiv: return arg(0) != 0 ? kBoth : 0;
      case Op::kNarrow: return arg(0);
      case Op::kSelect: return contains(part->args[0], is_source) ? arg(1) & arg(2) : arg(1) | arg(2);
      default: return std::ranges::any_of(part->args, [&](const Expr& one) { return ways.at(one) != 0; }) ? kBoth : 0;
    }
  };
  visit({value}, [&](const Expr& part) { ways[part] = ways_of(part); });
  return ways.at(value) != 0;
}

class Watcher {
 public:
  Watcher(Plan& plan, DType narrow) : plan_(plan), narrow_(narrow) {}

  void run() {
    free_attention_outputs();
    facts_.resize(plan_.buffers.size());
    const std::vector<bool> rounded = find_rounded_steps();
    follow_results();
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (rounded[i]) watch(plan_.steps[i]);
    }
  }

 private:
  struct Facts {
    /// It depends on something that was stored in 16 bits.
    bool rounded = false;
    bool feeds_product = false;
    /// An infinity in it would reach a product.
    bool passes_on = false;
    /// The model puts infinities there on purpose, as a mask does.
    bool masked = false;
    std::set<BufferId> outputs;
  };

  Facts& facts(BufferId id) { return facts_[static_cast<size_t>(id)]; }
  bool is_output(BufferId id) const { return plan_.buffer(id).role == BufferRole::kOutput; }

  /// Attention stores only its plain result.
  void free_attention_outputs() {
    for (Step& step : std::exchange(plan_.steps, {})) {
      const auto* attention = std::get_if<Attention>(&step.primitive);
      if (attention != nullptr && plan_.buffer(attention->v.buffer).type == narrow_ &&
          is_output(step.stores[0].place->buffer)) {
        auto [product, copy] = split_epilogue(plan_, step, narrow_);
        plan_.steps.push_back(std::move(product));
        step = std::move(copy);
      }
      plan_.steps.push_back(std::move(step));
    }
  }

  std::vector<bool> find_rounded_steps() {
    std::vector<bool> rounded;
    for (const Step& step : plan_.steps) {
      rounded.push_back(std::ranges::any_of(buffers_read(step), [&](BufferId id) {
        return facts(id).rounded || (plan_.buffer(id).type == narrow_ && plan_.buffer(id).role != BufferRole::kInput);
      }));
      for (const BufferId id : buffers_written(step)) facts(id).rounded = facts(id).rounded || rounded.back();
    }
    return rounded;
  }

  /// What becomes of a step's results, all taken together.
  Facts fate_of(const Step& step) {
    Facts fate;
    for (const BufferId id : buffers_written(step)) {
      fate.feeds_product = fate.feeds_product || facts(id).feeds_product;
      fate.outputs.insert(facts(id).outputs.begin(), facts(id).outputs.end());
    }
    return fate;
  }

  static bool is_operand(const Step& step, BufferId id) {
    return std::ranges::any_of(views_of(step.primitive), [&](const View* view) { return view->buffer == id; });
  }

  bool passes_on(const Step& step, const std::function<bool(const Expr&)>& is_source) {
    return std::ranges::any_of(step.stores, [&](const Store& store) {
      return facts(store.place->buffer).passes_on && passes_infinity(store.value, is_source);
    });
  }

  void follow_results() {
    for (const BufferId id : plan_.outputs) facts(id).outputs = {id};
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
      const Facts fate = fate_of(*step);
      for (const BufferId id : buffers_read(*step)) {
        facts(id).feeds_product = facts(id).feeds_product || fate.feeds_product || has_epilogue(*step);
        facts(id).outputs.insert(fate.outputs.begin(), fate.outputs.end());
        const auto is_load = [&](const Expr& part) { return part->op == Op::kLoad && part->buffer == id; };
        facts(id).passes_on = facts(id).passes_on || is_operand(*step, id) || passes_on(*step, is_load);
      }
    }
    for (const Step& step : plan_.steps) {
      for (const Store& store : step.stores) {
        const BufferId id = store.place->buffer;
        if ((!facts(id).feeds_product || is_output(id)) && is_masked(store.value)) facts(id).masked = true;
      }
    }
  }

  bool is_masked(const Expr& value) {
    return contains(value, [&](const Expr& part) {
      if (part->op == Op::kConstant) return std::isinf(part->constant.real);
      if (part->op != Op::kLoad) return false;
      const Buffer& buffer = plan_.buffer(part->buffer);
      return buffer.role == BufferRole::kConstant ? holds_infinity(buffer.data) : facts(part->buffer).masked;
    });
  }

  void watch(Step& step) {
    const auto is_result = [](const Expr& part) { return part->op == Op::kResult; };
    if (const Facts fate = fate_of(step); has_epilogue(step) && !(fate.feeds_product && passes_on(step, is_result))) {
      const int64_t site = site_for(step, fate.outputs);
      rewrite_values(step, [&](const Expr& expr) { return is_result(expr) ? checked(expr, site) : expr; });
    }
    for (Store& store : step.stores) {
      const BufferId id = store.place->buffer;
      const DType type = plan_.buffer(id).type;
      if (!is_output(id) || !is_float(type) || facts(id).masked || std::holds_alternative<Attention>(step.primitive))
        continue;
      const Expr stored = narrow(store.value, type);
      if (stored->op != Op::kCheckFinite) store.value = checked(stored, site_for(step, {id}));
    }
  }

  int64_t site_for(const Step& step, const std::set<BufferId>& outputs) const {
    std::vector<std::string> names;
    for (const BufferId id : outputs) {
      if (names.size() < kMostNamedOutputs) names.push_back(plan_.buffer(id).name);
    }
    const bool is_half = narrow_ == DType::kF16;
    return fault_site(
        fmt::format("{} gives NaN or infinite values on the way to {}{}\n"
                    "  {}\n"
                    "  `pliant compare` on the same inputs names the first such node, and the flag that mends it\n"
                    "  --allow-non-finite lets such values through",
                    is_half ? "fp16" : "bf16", quoted_list(names),
                    step.nodes.empty() ? "" : fmt::format(", at or before {}", step.nodes.front()),
                    is_half ? "unless an input held such values, a tensor has passed fp16's largest value, 65504\n"
                              "  the cure is --precision bf16, or --keep-fp32 PATTERN for the nodes that overflow"
                            : "bf16 has the range of fp32, so look at the inputs first; if rounding is the cause,\n"
                              "  the cure is --keep-fp32 PATTERN for the nodes at fault, or --precision fp32"));
  }

  Plan& plan_;
  DType narrow_;
  std::vector<Facts> facts_;
};

}  // namespace

void watch_overflow(Plan& plan, const PrecisionOptions& options) {
  if (options.narrow != DType::kF32 && options.watch) Watcher(plan, options.narrow).run();
}

}  // namespace pliant
