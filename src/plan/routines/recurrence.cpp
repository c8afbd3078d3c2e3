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

template <typename T>
T dot(const T* a, const T* b, int64_t count) {
  constexpr int64_t kBlock = 16;  // a fixed count lets the compiler use vectors
  std::array<T, kBlock> sums{};
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kBlock; ++i) sums[i] += a[done + i] * b[done + i];
  }
  return std::inner_product(a + done, a + count, b + done, std::reduce(sums.begin(), sums.end()));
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
        reset_(static_cast<size_t>(size_)) {}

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
  T open(size_t activation, T sum) const {
    return activate(direction_.activations[activation], std::clamp<T>(sum, -recurrence_.clip, recurrence_.clip));
  }

  T recur(int64_t gate, int64_t unit, const T* state) const {
    const int64_t row = gate * size_ + unit;
    return dot(weights_ + row * size_, state, size_) + biases_[row];
  }

  void advance(const T* input, const T* hidden, T* cell, T* next) {
    const auto sum = [&](int64_t gate, int64_t unit) { return input[gate * size_ + unit] + recur(gate, unit, hidden); };
    T* reset = reset_.data();
    for (int64_t j = 0; j < size_ && recurrence_.cell == Recurrence::kGru; ++j)
      reset[j] = open(0, sum(1, j)) * hidden[j];
    for (int64_t j = 0; j < size_; ++j) {
      if (recurrence_.gates() == 1) {
        next[j] = open(0, sum(0, j));
      } else if (recurrence_.gates() == 3) {
        const T update = open(0, sum(0, j));
        const T memory =
            recurrence_.cell == Recurrence::kGru ? recur(2, j, reset) : open(0, sum(1, j)) * recur(2, j, hidden);
        next[j] = (1 - update) * open(1, input[2 * size_ + j] + memory) + update * hidden[j];
      } else {
        const T admit = open(0, sum(0, j) + peepholes_[j] * cell[j]);
        const T retain = recurrence_.cell == Recurrence::kLstm
                             ? open(0, sum(2, j) + peepholes_[2 * size_ + j] * cell[j])
                             : 1 - admit;
        cell[j] = retain * cell[j] + admit * open(1, sum(3, j));
        next[j] = open(0, sum(1, j) + peepholes_[size_ + j] * cell[j]) * activate(direction_.activations[2], cell[j]);
      }
    }
  }

  const Recurrence& recurrence_;
  const HostCall& call_;
  const Recurrence::Direction& direction_;
  int64_t direction_number_;
  int64_t item_;
  int64_t size_;
  const T* weights_;
  const T* biases_;
  const T* peepholes_;
  std::vector<T> reset_;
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
