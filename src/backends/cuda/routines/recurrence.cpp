#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"

namespace pliant::cuda {
namespace {

static_assert(int{routines::kLstmCoupledGates} == Recurrence::kLstmCoupledGates &&
              int{routines::kSoftplus} == Recurrence::Activation::kSoftplus);

/// One block reads this many bytes of weights from its cache in about the time that a launch takes.
constexpr int64_t kMostWeightsForABlock = 160 << 10;
constexpr size_t kLoadBytes = 16;

}  // namespace

void add_launches(const Recurrence& recurrence, RoutineCall& call) {
  const std::vector<DeviceArray>& in = call.operands;
  const int64_t steps = in[0].shape[0], batch = in[0].shape[1], directions = in[0].shape[2], units = in[1].shape[2];
  const int64_t sequences = directions * batch;
  if (sequences == 0 || units == 0) return;
  const int64_t weight_bytes = recurrence.gates() * units * units * static_cast<int64_t>(size_of(in[1].type));
  const bool one_launch = weight_bytes <= kMostWeightsForABlock || sequences >= call.target.multiprocessors;
  const int64_t all_threads = divide_up(units * routines::kUnitThreads, 32) * 32;
  const int64_t threads = std::min<int64_t>(all_threads, one_launch ? 1024 : routines::kThreads / 2);

  routines::RecurrenceSizes sizes{small_size(steps),
                                  small_size(batch),
                                  small_size(directions),
                                  small_size(units),
                                  one_launch ? 1 : small_size(divide_up(all_threads, threads)),
                                  recurrence.clip};
  for (size_t d = 0; d < recurrence.directions.size(); ++d) {
    sizes.backwards[d] = recurrence.directions[d].backwards;
    std::ranges::transform(recurrence.directions[d].activations, sizes.activations[d], [](const auto& given) {
      return routines::Activation{static_cast<routines::Function>(given.kind), given.alpha, given.beta};
    });
  }
  const std::string source = routine_source(
      "recurrence.cuh", in[0].type,
      fmt::format("constexpr auto kCell = routines::Cell({});\nconstexpr int kWidth = {};\n", int{recurrence.cell},
                  std::gcd(units, static_cast<int64_t>(kLoadBytes / size_of(in[0].type)))));
  const Pointer reset =
      recurrence.cell == Recurrence::kGru ? call.reserve(sequences * units, size_of(in[0].type)) : Pointer{};
  // With no steps, one phase still clears the last state.
  const int64_t phases = std::max<int64_t>(steps * (recurrence.cell == Recurrence::kGru ? 2 : 1), 1);
  for (int64_t phase = 0; phase < phases; phase += one_launch ? phases : 1) {
    call.launch("pliant_recur", source, {sequences * sizes.sequence_blocks, 1}, threads, 0, in[0].data, in[1].data,
                in[2].data, in[3].data, in[4].data, in[5].data, call.results[0].data, call.results[1].data, reset,
                sizes, phase, one_launch ? phases : phase + 1);
  }
}

}  // namespace pliant::cuda
