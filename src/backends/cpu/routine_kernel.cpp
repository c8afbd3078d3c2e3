#include <algorithm>

#include "backends/cpu/prepare.h"
#include "backends/cpu/simd/recurrence.h"
#include "backends/cpu/threads.h"
#include "plan/routines/host.h"

namespace pliant::cpu {
namespace {

/// Shares a Routine's rows among the team.
void share_tasks(const Frame& frame, int64_t count, const std::function<void(int64_t)>& work) {
  constexpr int64_t kPartsForAThread = 8;
  const Partition parts{count, std::min(count, kPartsForAThread * frame.threads)};
  frame.team->for_each(parts.parts, [&](int64_t part, int /*thread*/) {
    for (int64_t task = parts.begin(part); task < parts.begin(part + 1); ++task) work(task);
  });
}

class RoutineKernel final : public Kernel {
 public:
  RoutineKernel(const Plan& plan, const Routine& routine, Sizes& sizes)
      : algorithm_(*routine.algorithm),
        operands_(arrays_of(plan, routine.operands, sizes)),
        results_(arrays_of(plan, routine.results, sizes)) {}

  void run(const Frame& frame) const override {
    run_on_host(algorithm_, {tensors_of(operands_, frame), tensors_of(results_, frame),
                             [&](int64_t count, const auto& work) { share_tasks(frame, count, work); },
                             RecurrenceLoops{multiply_by_vector, sigmoid_in_place, tanh_in_place}});
  }

  bool starts_threads() const override { return std::holds_alternative<UserKernel>(algorithm_.kind); }

 private:
  struct Array {
    BufferId buffer;
    DType type;
    Shape shape;
  };

  static std::vector<Array> arrays_of(const Plan& plan, const std::vector<BufferId>& ids, Sizes& sizes) {
    std::vector<Array> arrays;
    for (const BufferId id : ids) {
      Array& array = arrays.emplace_back(Array{id, plan.buffer(id).type});
      for (const Dim size : plan.buffer(id).shape) array.shape.push_back(sizes.value(size));
    }
    return arrays;
  }

  static std::vector<Tensor> tensors_of(const std::vector<Array>& arrays, const Frame& frame) {
    std::vector<Tensor> tensors;
    for (const Array& array : arrays)
      tensors.emplace_back(array.type, array.shape, frame.buffers[static_cast<size_t>(array.buffer)]);
    return tensors;
  }

  const Algorithm& algorithm_;
  std::vector<Array> operands_;
  std::vector<Array> results_;
};

}  // namespace

KernelMaker prepare(const StepContext& context, const Routine& routine) {
  for (const BufferId id : routine.operands) context.weights.keep(id);
  return
      [&plan = context.plan, &routine](Sizes& sizes) { return std::make_unique<RoutineKernel>(plan, routine, sizes); };
}

}  // namespace pliant::cpu
