#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/element.h"
#include "base/log.h"
#include "passes/editing.h"
#include "passes/passes.h"

// Scores are meant to be about 1. Where training has let them grow to thousands, softmax works on small differences
// between large numbers, and magnifies the rounding of all that leads to them. The weights alone show where that is.
namespace pliant {
namespace {

/// The estimate takes weights and activations to be unrelated, so it falls far short of the real scores.
constexpr double kSharpScore = 16;
/// The projections, and the three products of the layer that feeds them.
constexpr int kProductsKept = 4;
constexpr int kMostMapsFollowed = 3;

/// Estimates of root mean squares, with no data. What cannot be told is taken to be 1.
class Magnitudes {
 public:
  Magnitudes(const Plan& plan, const Uses& uses) : plan_(plan), uses_(uses) {}

  double of_projection(BufferId id) const {
    const std::optional<size_t> producer = uses_.producer(id);
    const auto* matmul = producer ? std::get_if<MatMul>(&plan_.steps[*producer].primitive) : nullptr;
    if (matmul == nullptr || !is_constant(matmul->b.buffer) || !matmul->a.shape.back().is_constant()) return 1;
    const double result = of_buffer(matmul->a.buffer, kMostMapsFollowed) * of_buffer(matmul->b.buffer, 0) *
                          std::sqrt(static_cast<double>(matmul->a.shape.back().constant()));
    return of_value(plan_.steps[*producer].stores[0].value, result, 0);
  }

 private:
  bool is_constant(BufferId id) const { return plan_.buffer(id).role == BufferRole::kConstant; }

  static double of_tensor(const Tensor& tensor) {
    constexpr int64_t kSamples = 1021;  // a prime, so that they fall in every column
    const int64_t samples = std::min(tensor.count(), kSamples);
    double squares = 0;
    for (int64_t i = 0; i < samples; ++i)
      squares += std::pow(read_real(tensor.type(), tensor.data(), i * tensor.count() / samples), 2);
    return samples > 0 ? std::sqrt(squares / static_cast<double>(samples)) : 0;
  }

  double of_buffer(BufferId id, int maps) const {
    if (is_constant(id)) return of_tensor(plan_.buffer(id).data);
    const std::optional<size_t> producer = uses_.producer(id);
    if (maps == 0 || !producer || !is_map(plan_.steps[*producer])) return 1;
    return of_value(plan_.steps[*producer].stores[0].value, 1, maps - 1);
  }

  double of_value(const Expr& value, double result, int maps) const {
    const auto is_ratio = [](const Expr& part) { return part->op == Op::kDiv && part->args[1]->op != Op::kConstant; };
    std::unordered_map<Expr, double> known;
    const auto estimate = [&](const Expr& part) -> double {
      const auto arg = [&](size_t k) { return known.at(part->args[k]); };
      switch (is_float(part->type) ? part->op : Op::kCast) {
        case Op::kConstant: return std::abs(part->constant.real);
        case Op::kResult: return result;
        case Op::kLoad: return of_buffer(part->buffer, maps);
        case Op::kNarrow: return arg(0);
        case Op::kAdd:
        case Op::kSub: return std::hypot(arg(0), arg(1));
        case Op::kMul: return std::ranges::any_of(part->args, is_ratio) ? 1 : arg(0) * arg(1);  // as in a norm
        case Op::kDiv: return is_ratio(part) ? 1 : arg(0) / arg(1);
        default: return 1;
      }
    };
    visit({value}, [&](const Expr& part) { known[part] = estimate(part); });
    return known.at(value);
  }

  const Plan& plan_;
  const Uses& uses_;
};

double typical_score(const Magnitudes& magnitudes, const Attention& attention) {
  return attention.scale * std::sqrt(static_cast<double>(attention.q.shape.back().constant())) *
         magnitudes.of_projection(attention.q.buffer) * magnitudes.of_projection(attention.k.buffer);
}

}  // namespace

std::vector<std::string> nodes_of_sharp_attention(const Plan& plan) {
  const Uses uses(plan);
  const Magnitudes magnitudes(plan, uses);
  // By buffer: how many more products before it are kept.
  std::vector<int> reach(plan.buffers.size());
  std::vector<std::string> nodes;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (step->nodes.empty()) continue;
    int left = 0;
    for (const BufferId id : buffers_written(*step)) left = std::max(left, reach[static_cast<size_t>(id)]);
    const auto* attention = std::get_if<Attention>(&step->primitive);
    if (attention != nullptr && typical_score(magnitudes, *attention) > kSharpScore) {
      log(LogLevel::kInfo, "{} has huge scores, so it and the layer before it stay in fp32", step->nodes.front());
      left = kProductsKept + 1;
    }
    if (left == 0) continue;
    nodes.push_back(step->nodes.front());
    for (const BufferId id : buffers_read(*step))
      reach[static_cast<size_t>(id)] = std::max(reach[static_cast<size_t>(id)], is_map(*step) ? left : left - 1);
  }
  return nodes;
}

}  // namespace pliant
