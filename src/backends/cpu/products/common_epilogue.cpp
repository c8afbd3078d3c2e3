#include "backends/cpu/products/common_epilogue.h"

#include <cmath>
#include <limits>

namespace pliant::cpu {
namespace {

using Place = CommonEpilogue::Place;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Matcher {
 public:
  explicit Matcher(const Layout& layout) : layout_(layout), code_(layout.program.code) {}

  std::optional<CommonEpilogue> match() {
    const Write& write = layout_.program.writes.front();
    const std::optional<Place> out = place_of(write.buffer, write.storage, write.position, write.guard);
    if (layout_.program.writes.size() != 1 || write.indirect >= 0 || !out) return std::nullopt;
    if (match_activation(write.value)) return with_places({}, *out);
    for (const auto& [inner, addend] : operands_of(write.value, Op::kAdd)) {
      if (const auto after = load_of(addend); after && match_activation(inner)) return with_places(*after, *out);
    }
    return std::nullopt;
  }

 private:
  CommonEpilogue with_places(const Place& after, const Place& out) {
    found_.after = after;
    found_.out = out;
    return found_;
  }

  /// An instruction's two operands in both orders, or nothing if it is not an `op`.
  std::vector<std::pair<int, int>> operands_of(int number, Op op) const {
    if (code_[number].op != op) return {};
    const std::vector<int>& args = code_[number].args;
    return {{args[0], args[1]}, {args[1], args[0]}};
  }

  /// If instruction `number` is an `op` with a constant, returns the constant and moves on to the other operand.
  std::optional<float> peel(int& number, Op op) const {
    for (const auto& [inner, constant] : operands_of(number, op)) {
      if (code_[constant].op != Op::kConstant || std::isnan(code_[constant].constant.real)) continue;
      number = inner;
      return static_cast<float>(code_[constant].constant.real);
    }
    return std::nullopt;
  }

  /// Float32 rows that are evenly spaced.
  std::optional<Place> place_of(BufferId buffer, DType storage, Dim position, Dim guard) const {
    const LinearForm form(position, layout_.shape.size());
    if (storage != DType::kF32 || guard != Dim(1) || !form.terms.empty()) return std::nullopt;
    if (form.strides.back() != 1 && layout_.columns() > 1) return std::nullopt;
    const int64_t stride = layout_.row_axes.empty() ? 0 : form.strides[layout_.row_axes.back()];
    int64_t expected = stride;
    for (auto axis = layout_.row_axes.rbegin(); axis != layout_.row_axes.rend(); expected *= layout_.shape[*axis++]) {
      if (form.strides[*axis] != expected) return std::nullopt;
    }
    return Place{buffer, form.constant, stride};
  }

  std::optional<Place> load_of(int number) const {
    const Instruction& load = code_[number];
    if (load.op != Op::kLoad || !load.args.empty()) return std::nullopt;
    return place_of(load.buffer, load.storage, load.dim, load.guard);
  }

  /// The result, perhaps times a load.
  bool match_scaled(int number) {
    found_.scale = {};
    for (const auto& [inner, factor] : operands_of(number, Op::kMul)) {
      const std::optional<Place> place = load_of(factor);
      if (!place || code_[inner].op != Op::kResult) continue;
      found_.scale = *place;
      return true;
    }
    return code_[number].op == Op::kResult;
  }

  /// The same plus up to `room` loads.
  bool match_sum(int number, size_t room) {
    if (match_scaled(number)) {
      found_.before = {};
      return true;
    }
    for (const auto& [inner, addend] : operands_of(number, Op::kAdd)) {
      const std::optional<Place> place = load_of(addend);
      if (room == 0 || !place || !match_sum(inner, room - 1)) continue;
      found_.before[room - 1] = *place;
      return true;
    }
    return false;
  }

  bool accept(const Activation& activation, int input) {
    found_.activation = activation;
    return match_sum(input, found_.before.size());
  }

  bool match_activation(int number) {
    const Instruction& top = code_[number];
    if (top.op == Op::kGelu) return accept({ActivationKind::kGelu}, top.args[0]);
    if (top.op == Op::kGeluTanh) return accept({ActivationKind::kGeluTanh}, top.args[0]);
    if (top.op == Op::kSelect) return match_leaky(top);
    for (auto [x, gate] : operands_of(number, Op::kMul)) {
      if (code_[gate].op == Op::kSigmoid && code_[gate].args[0] == x) return accept({ActivationKind::kSilu}, x);
      if (peel(gate, Op::kMin) == 1.0F && peel(gate, Op::kMax) == 0.0F && peel(gate, Op::kAdd) == 0.5F &&
          peel(gate, Op::kMul) == 1.0F / 6 && gate == x) {
        return accept({ActivationKind::kHardSwish}, x);
      }
    }
    const std::optional<float> high = peel(number, Op::kMin);
    const std::optional<float> low = peel(number, Op::kMax);
    return accept({.kind = high || low ? ActivationKind::kClamp : ActivationKind::kIdentity,
                   .low = low.value_or(-kInfinity),
                   .high = high.value_or(kInfinity)},
                  number);
  }

  /// x < 0 ? x * slope : x
  bool match_leaky(const Instruction& select) {
    const int x = select.args[2];
    const Instruction& condition = code_[select.args[0]];
    if (condition.op != Op::kLess || condition.args[0] != x) return false;
    const Instruction& bound = code_[condition.args[1]];
    int scaled = select.args[1];
    const std::optional<float> slope = peel(scaled, Op::kMul);
    return bound.op == Op::kConstant && bound.constant.real == 0 && slope && scaled == x &&
           accept({.kind = ActivationKind::kLeaky, .slope = *slope}, x);
  }

  const Layout& layout_;
  const std::vector<Instruction>& code_;
  CommonEpilogue found_;
};

}  // namespace

Finish CommonEpilogue::in(const Frame& frame) const {
  const auto plane = [&](const Place& place) {
    return place.buffer < 0 ? Plane() : Plane{frame.floats(place.buffer) + place.offset, place.stride};
  };
  return {plane(scale), {plane(before[0]), plane(before[1])}, activation, plane(after), plane(out)};
}

std::optional<CommonEpilogue> as_common_epilogue(const Layout& layout) { return Matcher(layout).match(); }

}  // namespace pliant::cpu
