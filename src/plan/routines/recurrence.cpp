#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/routines/host.h"

namespace pliant {
namespace {

template <typename T>
T activate(const Recurrence::Activation& activation, T x) {
  using enum Recurrence::Activation::Kind;
  const T alpha = activation.alpha, beta = activation.beta;
  switch (activation.kind) {
    case kRelu: return x < 0 ? 0 : x;
    case kTanh: return std::tanh(x);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kAffine: return alpha * x + beta;
    case kLeakyRelu: return x < 0 ? alpha * x : x;
    case kThresholdedRelu: return x <= alpha ? 0 : x;
    case kScaledTanh: return alpha * std::tanh(beta * x);
    case kHardSigmoid: return std::clamp<T>(alpha * x + beta, 0, 1);
    case kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case kSoftsign: return x / (1 + std::abs(x));
    case kSoftplus: return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

/// One direction of one item of the batch.
template <typename T>
class Sequence {
 public:
  Sequence(const Recurrence& recurrence, const HostCall& call, int64_t direction, int64_t item)
      : recurrence_(recurrence),
        call_(call),
        direction_(recurrence.directions[static_cast<size_t>(direction)]),
        direction_number_(direction),
        item_(item),
        size_(call.operands[1].shape()[2]),
        weights_(call.operands[1].values<T>().data() + direction * recurrence.gates() * size_ * size_),
        biases_(call.operands[2].values<T>().data() + direction * recurrence.gates() * size_),
        peepholes_(call.operands[5].values<T>().data() + direction * 3 * size_),
        sums_(static_cast<size_t>(recurrence.gates() * size_)) {}

  void run() {
    const Shape& shape = call_.operands[0].shape();
    const int64_t steps = shape[0], batch = shape[1], directions = shape[2];
    const int64_t length = std::clamp<int64_t>(call_.operands[3].values<int64_t>().data()[item_], 0, steps);
    // The outputs and the states are both stacks of [D, B, H].
    const auto layer = [&](const Tensor& stack, int64_t number) {
      return stack.values<T>().data() + ((number * directions + direction_number_) * batch + item_) * size_;
    };
    const T* hidden = layer(call_.operands[4], 0);
    T* cell = layer(call_.results[1], 1);
    std::copy_n(layer(call_.operands[4], 1), size_, cell);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = direction_.backwards ? length - 1 - step : step;
      const int64_t row = (time * batch + item_) * directions + direction_number_;
      T* next = layer(call_.results[0], time);
      advance(call_.operands[0].values<T>().data() + row * shape[3], hidden, cell, next);
      hidden = next;
    }
    std::copy_n(hidden, size_, layer(call_.results[1], 0));
    for (int64_t time = length; time < steps; ++time) std::fill_n(layer(call_.results[0], time), size_, 0);
    for (int64_t part = 0; part < 2 && length == 0; ++part) std::fill_n(layer(call_.results[1], part), size_, 0);
  }

 private:
  /// Sets `sums_` of some gates to their recurrent products and biases.
  void recur(int64_t first_gate, int64_t gates, const T* state) {
    const int64_t first = first_gate * size_, rows = gates * size_;
    const T* matrix = weights_ + first * size_;
    T* sums = gate(first_gate);
    if constexpr (kIsSingle) {
      if (call_.loops) call_.loops->multiply(matrix, state, rows, size_, sums);
    }
    for (int64_t row = 0; row < rows && !(kIsSingle && call_.loops); ++row)
      sums[row] = static_cast<T>(std::inner_product(state, state + size_, matrix + row * size_, 0.0));
    std::transform(sums, sums + rows, biases_ + first, sums, std::plus{});
  }

  void apply(size_t slot, T* values) const {
    const Recurrence::Activation& activation = direction_.activations[slot];
    if constexpr (kIsSingle) {
      if (call_.loops && activation.kind == Recurrence::Activation::kSigmoid)
        return call_.loops->sigmoid(values, size_);
      if (call_.loops && activation.kind == Recurrence::Activation::kTanh) return call_.loops->tanh(values, size_);
    }
    std::transform(values, values + size_, values, [&](T x) { return activate(activation, x); });
  }

  /// Adds a gate's input to its sums, and applies its activation. An LSTM's gate may also peep at the cell.
  const T* open(int64_t number, size_t slot, const T* input, const T* cell = nullptr) {
    T* sums = gate(number);
    const T clip = recurrence_.clip;
    for (int64_t j = 0; j < size_; ++j) {
      const T seen = cell != nullptr ? peepholes_[number * size_ + j] * cell[j] : 0;
      sums[j] = std::clamp(input[number * size_ + j] + sums[j] + seen, -clip, clip);
    }
    apply(slot, sums);
    return sums;
  }

  T* gate(int64_t number) { return sums_.data() + number * size_; }

  void advance(const T* input, const T* hidden, T* cell, T* next) {
    recur(0, recurrence_.cell == Recurrence::kGru ? 2 : recurrence_.gates(), hidden);
    if (recurrence_.gates() == 3) return advance_gru(input, hidden, next);
    if (recurrence_.gates() == 4) return advance_lstm(input, cell, next);
    std::copy_n(open(0, 0, input), size_, next);
  }

  void advance_gru(const T* input, const T* hidden, T* next) {
    const T* update = open(0, 0, input);
    const T* reset = open(1, 0, input);
    if (recurrence_.cell == Recurrence::kGru) {
      std::transform(reset, reset + size_, hidden, next, std::multiplies{});
      recur(2, 1, next);
    } else {
      std::transform(reset, reset + size_, gate(2), gate(2), std::multiplies{});
    }
    const T* fresh = open(2, 1, input);
    for (int64_t j = 0; j < size_; ++j) next[j] = (1 - update[j]) * fresh[j] + update[j] * hidden[j];
  }

  void advance_lstm(const T* input, T* cell, T* next) {
    const T* admit = open(0, 0, input, cell);
    const T* retain = recurrence_.cell == Recurrence::kLstm ? open(2, 0, input, cell) : nullptr;
    const T* fresh = open(3, 1, input);
    for (int64_t j = 0; j < size_; ++j)
      next[j] = cell[j] = (retain != nullptr ? retain[j] : 1 - admit[j]) * cell[j] + admit[j] * fresh[j];
    apply(2, next);
    std::transform(next, next + size_, open(1, 0, input, cell), next, std::multiplies{});
  }

  static constexpr bool kIsSingle = std::is_same_v<T, float>;

  const Recurrence& recurrence_;
  const HostCall& call_;
  const Recurrence::Direction& direction_;
  int64_t direction_number_;
  int64_t item_;
  int64_t size_;
  const T* weights_;
  const T* biases_;
  const T* peepholes_;
  std::vector<T> sums_;
};

}  // namespace

void run_on_host(const Recurrence& recurrence, const HostCall& call) {
  const int64_t batch = call.operands[0].shape()[1];
  with_real_type(call.operands[0].type(), [&]<typename T>(T) {
    call.for_each(std::ssize(recurrence.directions) * batch,
                  [&](int64_t task) { Sequence<T>(recurrence, call, task / batch, task % batch).run(); });
  });
}

}  // namespace pliant
