#include "backends/cuda/routines/call.h"

#include <algorithm>

#include "backends/cuda/codegen/operations.h"
#include "backends/cuda/device/device.h"
#include "backends/cuda/library/libraries.h"
#include "backends/cuda/routines/choose.h"
#include "base/fail.h"
#include "base/log.h"
#include "plan/routines/host.h"

namespace pliant::cuda {
namespace {

class RoutineKernel final : public StepKernel {
 public:
  explicit RoutineKernel(const StepContext& context) : context_(context) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const auto& routine = std::get<Routine>(context_.step.primitive);
    const auto array_of = [&](BufferId id) {
      const Buffer& buffer = context_.plan.buffer(id);
      return DeviceArray{context_.constants.buffer(id), buffer.type, binding.values(buffer.shape)};
    };
    RoutineCall call{context_.target};
    std::ranges::transform(routine.operands, std::back_inserter(call.operands), array_of);
    std::ranges::transform(routine.results, std::back_inserter(call.results), array_of);
    std::visit([&](const auto& kind) { add_launches(kind, call); }, routine.algorithm->kind);
    return std::move(call.step);
  }

 private:
  StepContext context_;
};

}  // namespace

std::unique_ptr<StepKernel> choose_routine(const StepContext& context) {
  return std::holds_alternative<Routine>(context.step.primitive) ? std::make_unique<RoutineKernel>(context) : nullptr;
}

bool reports_while_running(const Plan& plan) {
  return log_enabled(LogLevel::kInfo) && std::ranges::any_of(plan.steps, [](const Step& step) {
           const auto* routine = std::get_if<Routine>(&step.primitive);
           return routine != nullptr && std::holds_alternative<Report>(routine->algorithm->kind);
         });
}

Pointer RoutineCall::reserve(int64_t count, size_t element_bytes) {
  const Pointer start = Pointer::workspace() + static_cast<int64_t>(step.workspace_bytes);
  step.workspace_bytes += aligned(static_cast<size_t>(count) * element_bytes);
  return start;
}

unsigned RoutineCall::unsigned_size(int64_t size) { return static_cast<unsigned>(small_size(size)); }

int small_size(int64_t size) {
  if (size > kLargestAxis) fail_device("a size of {} is more than the CUDA back end's limit, {}", size, kLargestAxis);
  return static_cast<int>(size);
}

std::string routine_source(std::string_view file, DType number, const std::string& definitions) {
  return fmt::format(
      "#include \"routine_arguments.cuh\"\n#include \"scalar.cuh\"\n\nusing namespace generated;\n"
      "using Number = {};\n{}\n#include \"{}\"\n",
      type_text(number), definitions, file);
}

void add_launches(const Report& report, RoutineCall& call) {
  const auto log_counts = [&report, counts = call.operands[0]](Libraries& libraries, const Addresses& addresses) {
    CUstreamCaptureStatus status{};
    check(driver().is_capturing(libraries.stream(), &status), "read counts for the log");
    const Tensor copy(counts.type, counts.shape);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE || copy.count() == 0) return;
    check(driver().copy_async(device_pointer(copy.data()), device_pointer(addresses(counts.data)), copy.bytes(),
                              libraries.stream()),
          "read counts for the log");
    check(driver().synchronize_stream(libraries.stream()), "read counts for the log");
    run_on_host(report, {{copy}});
  };
  call.step.launches.emplace_back(LibraryCall{"report", log_counts});
}

}  // namespace pliant::cuda
