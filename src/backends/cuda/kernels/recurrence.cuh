// RNN, GRU and LSTM, step by step. A step needs all of the state before it. So either one block runs all of a
// sequence's steps, or many blocks share them and each launch runs one.
// The source that includes this defines Number, kCell, and kWidth, which divides the number of units.
#pragma once

#include "routine_arguments.cuh"
#include "scalar.cuh"

using namespace generated;
using namespace routines;

constexpr int kGates = kCell == kPlain ? 1 : kCell < kLstm ? 3 : 4;
// A GRU that resets its state before the product needs all of that state too, so its steps have two phases.
constexpr int kPhases = kCell == kGru ? 2 : 1;

PLIANT_INLINE Number activate(const Activation& activation, Number x) {
  const Number alpha = activation.alpha, beta = activation.beta;
  if (activation.function == kSigmoid) return sigmoid(x);
  if (activation.function == kTanh) return tanh(x);
  switch (activation.function) {
    case kRelu: return x < 0 ? 0 : x;
    case kAffine: return alpha * x + beta;
    case kLeakyRelu: return x < 0 ? alpha * x : x;
    case kThresholdedRelu: return x <= alpha ? 0 : x;
    case kScaledTanh: return alpha * tanh(beta * x);
    case kHardSigmoid: return minimum(maximum(alpha * x + beta, Number(0)), Number(1));
    case kElu: return x < 0 ? alpha * expm1(x) : x;
    case kSoftsign: return x / (1 + fabs(x));
    default: return maximum(x, Number(0)) + log1p(exp(-fabs(x)));
  }
}

// What a thread loads at once.
struct alignas(kWidth * sizeof(Number)) Pack {
  Number values[kWidth];
};

// The recurrent sums of one unit, for kCount gates from `first`. Each of the unit's threads gets them.
template <int kCount>
PLIANT_INLINE void recur(const Number* weights, const Number* biases, const Number* state, int first, int unit,
                         int units, Number* sums) {
  Number parts[kCount] = {};
#pragma unroll 2
  for (int k = threadIdx.x % kUnitThreads * kWidth; k < units; k += kUnitThreads * kWidth) {
    const Pack x = *reinterpret_cast<const Pack*>(state + k);
#pragma unroll
    for (int gate = 0; gate < kCount; ++gate) {
      const Pack row = *reinterpret_cast<const Pack*>(weights + (Int64(first + gate) * units + unit) * units + k);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) parts[gate] += row.values[i] * x.values[i];
    }
  }
  const unsigned team = ((1u << kUnitThreads) - 1) << (threadIdx.x % 32 / kUnitThreads * kUnitThreads);
#pragma unroll
  for (int gate = 0; gate < kCount; ++gate) {
#pragma unroll
    for (int gap = 1; gap < kUnitThreads; gap *= 2) parts[gate] += __shfl_xor_sync(team, parts[gate], gap);
    sums[first + gate] = parts[gate] + biases[(first + gate) * units + unit];
  }
}

extern "C" __global__ void __launch_bounds__(1024)
    pliant_recur(const Number* inputs, const Number* weights, const Number* biases, const Int64* lengths,
                 const Number* first_state, const Number* peepholes, Number* outputs, Number* last_state, Number* reset,
                 const __grid_constant__ RecurrenceSizes sizes, Int64 first_phase, Int64 end_phase) {
  const int units = sizes.units, sequence = blockIdx.x / sizes.sequence_blocks;
  const int direction = sequence / sizes.batch, item = sequence % sizes.batch;
  const int block_units = blockDim.x / kUnitThreads;
  const bool leads = threadIdx.x % kUnitThreads == 0;
  // The outputs and the states are stacks of layers [D, B, H].
  const Int64 layer = Int64(sizes.directions) * sizes.batch * units, own = Int64(sequence) * units;
  first_state += own, last_state += own, outputs += own, reset += own;
  weights += Int64(direction) * kGates * units * units;
  biases += direction * kGates * units;
  peepholes += direction * 3 * units;
  const Activation* activations = sizes.activations[direction];
  const auto open = [&](int slot, Number sum) {
    return activate(activations[slot], minimum(maximum(sum, Number(-sizes.clip)), Number(sizes.clip)));
  };
  let_next_kernel_start();
  wait_for_previous_kernel();

  const Int64 length = max(min(lengths[item], Int64(sizes.steps)), 0ll), onwards = sizes.backwards[direction] ? -1 : 1;
  for (Int64 phase = first_phase; phase < end_phase; ++phase) {
    const Int64 step = phase / kPhases, time = onwards > 0 ? step : length - 1 - step;
    const Number* hidden = step == 0 ? first_state : outputs + (time - onwards) * layer;
    const Number* input = inputs + ((time * sizes.batch + item) * sizes.directions + direction) * kGates * units;
    for (int j = blockIdx.x % sizes.sequence_blocks * block_units + threadIdx.x / kUnitThreads; j < units;
         j += sizes.sequence_blocks * block_units) {
      if (step >= length) {
        if (leads && step < sizes.steps) outputs[step * layer + j] = 0;
        if (leads && length == 0) last_state[j] = last_state[layer + j] = 0;
        continue;
      }
      Number projected[4], sums[4];
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) projected[gate] = input[gate * units + j];
      if constexpr (kCell == kGru) {
        if (phase % kPhases == 0) {
          recur<1>(weights, biases, hidden, 1, j, units, sums);
          if (leads) reset[j] = open(0, projected[1] + sums[1]) * hidden[j];
          continue;
        }
        recur<1>(weights, biases, hidden, 0, j, units, sums);
        recur<1>(weights, biases, reset, 2, j, units, sums);
      } else {
        recur<kGates>(weights, biases, hidden, 0, j, units, sums);
      }
      if (!leads) continue;

      const auto sum = [&](int gate) { return projected[gate] + sums[gate]; };
      Number cell = (step == 0 ? first_state : last_state)[layer + j], next;
      if constexpr (kGates == 1) {
        next = open(0, sum(0));
      } else if constexpr (kGates == 3) {
        const Number update = open(0, sum(0)), memory = kCell == kGru ? sums[2] : open(0, sum(1)) * sums[2];
        next = (1 - update) * open(1, projected[2] + memory) + update * hidden[j];
      } else {
        const Number admit = open(0, sum(0) + peepholes[j] * cell);
        const Number retain = kCell == kLstm ? open(0, sum(2) + peepholes[2 * units + j] * cell) : 1 - admit;
        cell = retain * cell + admit * open(1, sum(3));
        next = open(0, sum(1) + peepholes[units + j] * cell) * activate(activations[2], cell);
      }
      outputs[time * layer + j] = last_state[j] = next;
      last_state[layer + j] = cell;
    }
    __syncthreads();
  }
}
