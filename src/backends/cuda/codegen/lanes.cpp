#include "backends/cuda/codegen/lanes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace pliant::cuda {
namespace {

constexpr uint64_t kMostLanes = 8;
// Leaves room for the threads of a last block that lie past the end.
constexpr double kLargestNarrowIndex = 2e9;

/// An integer across a thread's lanes. The first lane's is `residue` more than a multiple of `modulus`, a power of two,
/// and, if it is regular, each other lane's is `step` more than the one before. The arithmetic wraps around.
struct Run {
  bool regular = true;
  uint64_t step = 0;
  uint64_t modulus = 1;
  uint64_t residue = 0;

  bool is_same() const { return regular && step == 0; }
  bool starts_at_multiple(uint64_t count) const { return modulus >= count && residue % count == 0; }
  /// Whether all lanes lie between two neighbouring multiples of `count`.
  bool stays_in_block(uint64_t count) const {
    return regular && modulus >= count &&
           ((step == 1 && residue % count == 0) || (step == ~uint64_t{0} && (residue + 1) % count == 0));
  }
};

Run exactly(int64_t value) { return {.modulus = kMostLanes, .residue = static_cast<uint64_t>(value)}; }
Run unknown(bool same) { return {.regular = same}; }

// The largest power of two, up to kMostLanes, that divides `value`.
uint64_t low_bit(uint64_t value) { return (value | kMostLanes) & -(value | kMostLanes); }

Run operator+(const Run& a, const Run& b) {
  return {a.regular && b.regular, a.step + b.step, std::min(a.modulus, b.modulus), a.residue + b.residue};
}

Run scaled(const Run& run, int64_t by) {
  const auto factor = static_cast<uint64_t>(by);
  if (factor == 0) return exactly(0);
  return {run.regular, run.step * factor, std::min(kMostLanes, run.modulus * low_bit(factor)), run.residue * factor};
}

// All lanes take `a`, or all take `b`.
Run one_of(const Run& a, const Run& b) {
  return {a.regular && b.regular && a.step == b.step, a.step,
          std::min({a.modulus, b.modulus, low_bit(a.residue - b.residue)}), a.residue};
}

class Analysis {
 public:
  Analysis(Sizes& sizes, size_t axis, int count) : sizes_(sizes), axis_(axis), count_(static_cast<uint64_t>(count)) {}

  Run run_of(Dim dim) {
    if (!dim.has_index()) return exactly(sizes_(dim));
    if (const auto found = runs_.find(dim); found != runs_.end()) return found->second;
    Run run = derive(dim);
    if (count_ == 1 || !dim.uses_axis(axis_)) run.regular = true, run.step = 0;
    return runs_[dim] = run;
  }

  /// No less than the size of `dim`.
  double magnitude(Dim dim) {
    if (const auto found = magnitudes_.find(dim); found != magnitudes_.end()) return found->second;
    const double size = dim.has_index() ? derive_magnitude(dim) : std::abs(static_cast<double>(sizes_(dim)));
    largest_ = std::max(largest_, size);
    return magnitudes_[dim] = size;
  }

  /// The largest magnitude so far, of a Dim or of a part of one.
  double largest() const { return largest_; }

 private:
  Run derive(Dim dim) {
    const std::span<const Dim> operands = dim.operands();
    switch (dim.kind()) {
      case DimKind::kIndex: return static_cast<size_t>(dim.id()) == axis_ ? Run{true, 1, count_, 0} : unknown(true);
      case DimKind::kSum: {
        Run sum = exactly(dim.constant());
        for (size_t i = 0; i < operands.size(); ++i) sum = sum + scaled(run_of(operands[i]), dim.coefficients()[i]);
        return sum;
      }
      case DimKind::kProduct: return product_run(operands);
      case DimKind::kFloorDiv:
      case DimKind::kMod: return operands[1].has_index() ? unknown(all_same(operands)) : division_run(dim);
      case DimKind::kMin:
      case DimKind::kMax: return all_same(operands) ? one_of(run_of(operands[0]), run_of(operands[1])) : unknown(false);
      case DimKind::kSelect:
        if (!operands[0].has_index()) return run_of(operands[sizes_(operands[0]) != 0 ? 1 : 2]);
        return run_of(operands[0]).is_same() ? one_of(run_of(operands[1]), run_of(operands[2])) : unknown(false);
      case DimKind::kIsNonNegative: return unknown(all_same(operands) || run_of(operands[0]).stays_in_block(count_));
      default: return unknown(all_same(operands));
    }
  }

  Run product_run(std::span<const Dim> factors) {
    Dims moving;
    std::ranges::copy_if(factors, std::back_inserter(moving), &Dim::has_index);
    Run run = moving.size() == 1 ? run_of(moving[0]) : unknown(all_same(moving));
    for (const Dim factor : factors) {
      if (!factor.has_index()) run = scaled(run, sizes_(factor));
    }
    return run;
  }

  Run division_run(Dim dim) {
    Run run = run_of(dim.operands()[0]);
    const auto divisor = static_cast<uint64_t>(sizes_(dim.operands()[1]));
    const bool same_quotient =
        run.is_same() || (divisor % count_ == 0 && run.stays_in_block(count_) && static_cast<int64_t>(divisor) > 0);
    if (dim.kind() == DimKind::kFloorDiv) return unknown(same_quotient);
    run.regular = same_quotient;
    run.modulus = std::min(run.modulus, low_bit(divisor));
    return run;
  }

  bool all_same(std::span<const Dim> dims) {
    return std::ranges::all_of(dims, [this](Dim dim) { return run_of(dim).is_same(); });
  }

  double derive_magnitude(Dim dim) {
    const std::span<const Dim> operands = dim.operands();
    if ((dim.kind() == DimKind::kFloorDiv || dim.kind() == DimKind::kMod) && !operands[1].has_index()) {
      const double number = magnitude(operands[0]), divisor = magnitude(operands[1]);
      // The quick division needs a positive divisor.
      if (sizes_(operands[1]) <= 0) return HUGE_VAL;
      return dim.kind() == DimKind::kMod ? divisor : std::ceil(number / divisor);
    }
    double total = dim.kind() == DimKind::kSum ? std::abs(static_cast<double>(dim.constant())) : 1;
    for (size_t i = 0; i < operands.size(); ++i) {
      const double part = std::max(1.0, magnitude(operands[i]));
      if (dim.kind() == DimKind::kSum) {
        total += part * std::abs(static_cast<double>(dim.coefficients()[i]));
      } else {
        total = dim.kind() == DimKind::kProduct ? total * part : std::max(total, part);
      }
    }
    return dim.kind() >= DimKind::kIsZero ? 1 : total;
  }

  Sizes& sizes_;
  size_t axis_;
  uint64_t count_;
  std::unordered_map<Dim, Run> runs_;
  std::unordered_map<Dim, double> magnitudes_;
  double largest_ = 0;
};

// What is known of an instruction's value, from what is known of the earlier ones.
Run value_run(const Space& space, const Instruction& instruction, const std::vector<Run>& earlier, Analysis& analysis,
              size_t axis) {
  const auto arg = [&](size_t k) { return earlier[static_cast<size_t>(instruction.args[k])]; };
  bool same = true;
  for (size_t k = 0; k < instruction.args.size(); ++k) same = same && arg(k).is_same();
  if (is_reduction(instruction.op)) return unknown(same || axis == space.last_axis());
  if (instruction.op == Op::kResult) return unknown(false);
  if (instruction.op == Op::kDim) return analysis.run_of(instruction.dim);
  if (instruction.type != DType::kI64) return unknown(same);
  if (instruction.op == Op::kConstant) return exactly(instruction.constant.integer);
  if (instruction.op == Op::kAdd) return arg(0) + arg(1);
  if (instruction.op != Op::kMul || !same) return unknown(same);
  const auto known_factor = [](const Run& run) { return std::min(run.modulus, low_bit(run.residue)); };
  return {.modulus = std::min(kMostLanes, known_factor(arg(0)) * known_factor(arg(1)))};
}

}  // namespace

Lanes analyse_lanes(const Space& space, Sizes& sizes, size_t axis, int count) {
  Analysis analysis(sizes, axis, count);
  Lanes lanes{.axis = axis, .count = count, .ragged = sizes(space.shape[axis]) % count != 0};
  double points = 1;
  for (const Dim extent : space.shape) points *= std::max(1.0, analysis.magnitude(extent));

  std::vector<Run> runs;
  const auto access = [&](Dim position, Dim guard, int indirect, DType storage) {
    analysis.magnitude(position);
    analysis.magnitude(guard);
    const Run run = analysis.run_of(position) + (indirect >= 0 ? runs[static_cast<size_t>(indirect)] : exactly(0));
    if (count == 1) return Spread::kSame;
    if (!run.regular || !analysis.run_of(guard).is_same()) return Spread::kScattered;
    if (run.step == 0) return Spread::kSame;
    const size_t alignment = std::min(static_cast<size_t>(count), 16 / size_of(storage));
    return run.step == 1 && run.starts_at_multiple(alignment) && !lanes.ragged ? Spread::kPacked : Spread::kScattered;
  };

  for (const Instruction& instruction : space.program.code) {
    if (instruction.op == Op::kLoad) {
      const int indirect = instruction.args.empty() ? -1 : instruction.args[0];
      lanes.values.push_back(access(instruction.dim, instruction.guard, indirect, instruction.storage));
      runs.push_back(unknown(lanes.values.back() == Spread::kSame));
      continue;
    }
    if (instruction.dim.has_index()) analysis.magnitude(instruction.dim);
    runs.push_back(value_run(space, instruction, runs, analysis, axis));
    // Two values that change in opposite ways are still computed lane by lane.
    const bool same =
        runs.back().is_same() && (is_reduction(instruction.op) || std::ranges::all_of(instruction.args, [&](int arg) {
                                    return lanes.values[static_cast<size_t>(arg)] == Spread::kSame;
                                  }));
    if (!same && runs.back().is_same()) runs.back() = unknown(false);
    lanes.values.push_back(same ? Spread::kSame : Spread::kScattered);
  }
  for (const Write& write : space.program.writes) {
    lanes.writes.push_back(access(write.position, write.guard, write.indirect, write.storage));
  }
  lanes.wide = std::max(points, analysis.largest()) > kLargestNarrowIndex;
  return lanes;
}

}  // namespace pliant::cuda
