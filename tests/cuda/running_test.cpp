#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "backends/cuda/device/handles.h"
#include "backends/cuda/executable.h"
#include "backends/cuda/executor.h"
#include "base/element.h"
#include "cuda/plan_cases.h"
#include "plan/interpret.h"
#include "pliant/error.h"
#include "support/tensors.h"

namespace pliant::testing {
namespace {

using cuda::Device;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor random_input(DType type, const Shape& shape, uint32_t seed) {
  const Tensor noise = random_tensor(shape, seed);
  if (is_float(type)) return noise.converted(type);
  Tensor result(type, shape);
  for (int64_t i = 0; i < noise.count(); ++i) {
    const auto value = static_cast<int64_t>(noise.values<float>()[static_cast<size_t>(i)] * 10);
    write_integer(type, result.data(), i, type == DType::kBool ? value & 1 : value);
  }
  return result;
}

double tolerance_of(const Plan& plan, DType type) {
  if (!is_float(type)) return 0;
  if (type == DType::kBF16) return 8e-3;
  // A product with fp16 weights may round its other operand too.
  const bool has_halves = type == DType::kF16 || std::ranges::any_of(plan.buffers, [](const Buffer& buffer) {
                            return buffer.type == DType::kF16 && buffer.role == BufferRole::kConstant;
                          });
  return has_halves ? 2e-3 : type == DType::kF32 ? 2e-5 : 1e-12;
}

/// One run's tensors, on the host by the interpreter and on the device `shift` elements past an aligned address.
class Trial {
 public:
  Trial(const Device& device, const Plan& plan, const Binding& binding, uint32_t seed, size_t shift = 0)
      : device_(device), plan_(plan) {
    std::vector<void*> memory;
    for (const Buffer& buffer : plan.buffers) {
      memory.push_back(host_.emplace_back(random_input(buffer.type, binding.values(buffer.shape), seed++)).data());
    }
    // Outputs start as noise, so an element that is never written shows.
    for (const BufferId id : plan.inputs) arguments.inputs.push_back(upload(host(id), shift));
    for (const BufferId id : plan.outputs) arguments.outputs.push_back(upload(host(id), shift));
    for (const Step& step : plan.steps) interpret(plan, step, binding.symbols, memory);
  }

  void expect_right() const {
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const Tensor& expected = host(plan_.outputs[i]);
      const Tensor actual(expected.type(), expected.shape());
      device_.copy(actual.data(), arguments.outputs[i], actual.bytes());
      EXPECT_LE(relative_error(actual, expected), tolerance_of(plan_, expected.type())) << "output " << i;
    }
  }

  Arguments arguments;

 private:
  const Tensor& host(BufferId id) const { return host_[static_cast<size_t>(id)]; }

  void* upload(const Tensor& tensor, size_t shift) {
    const size_t offset = shift * size_of(tensor.type());
    char* place =
        static_cast<char*>(blocks_.emplace_back(device_.allocate(tensor.bytes() + offset, "a test")).get()) + offset;
    device_.copy(place, tensor.data(), tensor.bytes());
    return place;
  }

  const Device& device_;
  const Plan& plan_;
  std::vector<Tensor> host_;
  std::vector<std::shared_ptr<void>> blocks_;
};

class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      device_ = &Device::open(0);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  cuda::CudaExecutable compile(const std::string& map_case) const {
    const std::vector<PlanCase> cases = map_cases();
    return {*device_, switches_, std::ranges::find(cases, map_case, &PlanCase::name)->make()};
  }

  std::unique_ptr<Executor> executor(CUstream stream = nullptr) const {
    return make_cuda_executor(*device_, switches_, stream);
  }

  Device* device_ = nullptr;
  cuda::Switches switches_ = cuda::Switches::from_environment();
};

struct Route {
  std::string name;
  int plan_for_sm;
  std::string skip;
};

class EveryPlan : public OnGpu, public ::testing::WithParamInterface<std::tuple<PlanCase, Route>> {};

// The first run launches one by one, the second captures a graph, and the others redirect it.
TEST_P(EveryPlan, MatchesTheInterpreter) {
  const auto& [entry, route] = GetParam();
  switches_.plan_for_sm = route.plan_for_sm;
  switches_.skip = route.skip;
  const cuda::CudaExecutable executable(*device_, switches_, entry.make());
  const auto context = executor();
  for (const std::vector<int64_t>& symbols : entry.shapes) {
    const auto bound = executable.bind(bind_plan(executable.plan(), symbols));
    std::vector<Trial> trials;
    for (uint32_t run = 0; run < 4; ++run) {
      SCOPED_TRACE("symbols " + to_string(symbols) + ", run " + std::to_string(run));
      const Trial& trial = trials.emplace_back(*device_, executable.plan(), bound->binding(), 100 * run, run / 3);
      context->run(bound, trial.arguments);
      context->synchronize();
      trial.expect_right();
    }
  }
}

std::string case_name(const ::testing::TestParamInfo<EveryPlan::ParamType>& test) {
  return std::get<0>(test.param).name + std::get<1>(test.param).name;
}

INSTANTIATE_TEST_SUITE_P(Maps, EveryPlan,
                         ::testing::Combine(::testing::ValuesIn(map_cases()),
                                            ::testing::Values(Route{}, Route{"Plainly", 0, "map"})),
                         case_name);
INSTANTIATE_TEST_SUITE_P(Products, EveryPlan,
                         ::testing::Combine(::testing::ValuesIn(product_cases()),
                                            ::testing::Values(Route{},
                                                              Route{"ByLibrary", 75, "few_rows,small,depthwise"},
                                                              Route{"ByLoops", 75, "few_rows,cublas,cudnn,depthwise"})),
                         case_name);

TEST_F(OnGpu, AnIndexOutOfRangeFailsOneRun) {
  const cuda::CudaExecutable executable = compile("GatherRows");
  const auto bound = executable.bind(bind_plan(executable.plan(), {8}));
  const auto context = executor();
  const Trial bad(*device_, executable.plan(), bound->binding(), 1),
      good(*device_, executable.plan(), bound->binding(), 2);
  const int64_t index = 100;
  context->upload(bad.arguments.inputs[0], &index, sizeof(index));
  context->run(bound, bad.arguments);
  EXPECT_THAT([&] { context->synchronize(); }, ThrowsMessage<Error>(HasSubstr("index 100 is out of range")));
  context->run(bound, good.arguments);
  context->synchronize();
  good.expect_right();
}

TEST_F(OnGpu, AGraphOutlivesTheArenasGrowth) {
  const cuda::CudaExecutable executable = compile("BroadcastAdd");
  const auto small = executable.bind(bind_plan(executable.plan(), {2, 8}));
  const auto large = executable.bind(bind_plan(executable.plan(), {3, 65536}));
  const auto context = executor();
  for (const auto& bound : {small, small, large, small}) {
    // Tensors at odd addresses pass through the arena.
    const Trial trial(*device_, executable.plan(), bound->binding(), 7, 1);
    context->run(bound, trial.arguments);
    context->synchronize();
    trial.expect_right();
  }
}

TEST_F(OnGpu, ContextsRunAtOnceOnTheirCallersStreams) {
  const cuda::CudaExecutable executable = compile("Softmax");
  std::vector<std::jthread> threads;
  for (int64_t rows = 1; rows <= 4; ++rows) {
    threads.emplace_back([&, rows] {
      const Device::Scope scope(*device_);
      const cuda::Stream stream = cuda::make_stream(CU_STREAM_NON_BLOCKING);
      const auto context = executor(stream.get());
      const auto bound = executable.bind(bind_plan(executable.plan(), {rows, 64}));
      for (uint32_t run = 0; run < 10; ++run) {
        const Trial trial(*device_, executable.plan(), bound->binding(), run);
        context->run(bound, trial.arguments);
        cuda::check(cuda::driver().synchronize_stream(stream.get()), "wait");
        trial.expect_right();
      }
    });
  }
}

TEST_F(OnGpu, ProfilingTimesEachStepAndLeavesTheResult) {
  const cuda::CudaExecutable executable = compile("ScalarChain");
  const auto bound = executable.bind(bind_plan(executable.plan(), {}));
  const Trial trial(*device_, executable.plan(), bound->binding(), 3);
  EXPECT_THAT(executor()->profile(bound, trial.arguments), ::testing::ElementsAre(::testing::Gt(0), ::testing::Gt(0)));
  trial.expect_right();
}

TEST_F(OnGpu, ATunedPlanIsStillRight) {
  const std::vector<PlanCase> cases = product_cases();
  const cuda::CudaExecutable executable(*device_, switches_,
                                        std::ranges::find(cases, "Linear16", &PlanCase::name)->make());
  const Binding binding = bind_plan(executable.plan(), {777});
  EXPECT_EQ(executable.tune(binding), 1);
  EXPECT_EQ(executable.weight_bytes(), 0U);
  const Trial trial(*device_, executable.plan(), binding, 5);
  const auto context = executor();
  context->run(executable.bind(binding), trial.arguments);
  context->synchronize();
  trial.expect_right();
  EXPECT_EQ(compile("ScalarChain").tune(bind_plan(compile("ScalarChain").plan(), {})), 0);
}

TEST_F(OnGpu, SaysWhenMemoryOrTheGpuIsMissing) {
  EXPECT_THAT([&] { device_->allocate(2 * device_->total_bytes(), "a test"); },
              ThrowsMessage<Error>(HasSubstr("out of memory")));
  EXPECT_THAT([] { Device::open(99); }, ThrowsMessage<Error>(HasSubstr("there is no cuda:99")));
}

}  // namespace
}  // namespace pliant::testing
