#include <gtest/gtest.h>

#include <cstring>

#include "backends/cuda/executable.h"
#include "backends/cuda/executor.h"
#include "backends/cuda/hopper_choice.h"
#include "backends/cuda/hopper_kernels.h"
#include "backends/cuda/hopper_weights.h"
#include "cuda/hopper_cases.h"
#include "plan/interpret.h"
#include "pliant/error.h"
#include "support/tensors.h"

namespace pliant::testing {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace)

class OnHopper : public ::testing::TestWithParam<LayerCase> {
 protected:
  void SetUp() override {
    try {
      device_ = &Device::open(0);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    if (!device_->target().is_hopper()) GTEST_SKIP() << "the GPU is not a Hopper";

    std::vector<Tensor> host;
    std::vector<void*> memory;
    for (const Buffer& buffer : plan_.buffers) {
      const Tensor noise = random_tensor(binding_.values(buffer.shape), static_cast<uint32_t>(100 + host.size()));
      memory.push_back(host.emplace_back(noise.converted(buffer.type)).data());
    }
    for (const BufferId id : plan_.inputs) arguments_.inputs.push_back(upload(host[static_cast<size_t>(id)]).data);
    interpret(plan_, plan_.steps[0], {}, memory);
    expected_ = host[static_cast<size_t>(plan_.outputs[0])];
    arguments_.outputs.push_back(upload(expected_).data);
    executor_ = make_cuda_executor(*device_, switches_, nullptr);
  }

  // With so few multiprocessors, a block works through several tiles even of a small layer.
  static std::vector<Target> targets() { return {Target::h100(), {.multiprocessors = 5}}; }

  DeviceSpan upload(const Tensor& tensor, size_t slack = 0) {
    void* place = blocks_.emplace_back(device_->allocate(tensor.bytes() + slack, "a test")).get();
    device_->copy(place, tensor.data(), tensor.bytes());
    const std::vector<uint8_t> not_numbers(slack, 0xff);
    if (slack > 0) device_->copy(static_cast<char*>(place) + tensor.bytes(), not_numbers.data(), slack);
    return {static_cast<char*>(place), tensor.bytes()};
  }

  std::vector<CUfunction> load(const std::vector<Launch>& launches) const {
    std::vector<const KernelLaunch*> kernels;
    for (const Launch& launch : launches) kernels.push_back(&std::get<KernelLaunch>(launch));
    return device_->kernels().load(kernels, "");
  }

  // Runs twice over an output full of NaN, and expects the right values and the same bits.
  void expect_right(const StepLaunches& step, const Constants& constants) {
    Schedule schedule{.workspace_bytes = step.workspace_bytes, .uses_workspace = {true}};
    const std::vector<CUfunction> functions = load(step.launches);
    for (size_t i = 0; i < functions.size(); ++i)
      schedule.launches.push_back({step.launches[i], functions[i], 0, true});
    for (const auto& pack : constants.packs_from(constants_.size())) constants_.push_back(upload(pack(), kSlackBytes));
    schedule.constants = constants_;
    const auto bound = std::make_shared<CudaBoundPlan>(plan_, binding_, std::move(schedule));

    std::vector<Tensor> results;
    for (int run = 0; run < 2; ++run) {
      const Tensor& result = results.emplace_back(expected_.type(), expected_.shape());
      std::memset(result.data(), 0xff, result.bytes());
      device_->copy(arguments_.outputs[0], result.data(), result.bytes());
      executor_->run(bound, arguments_);
      executor_->synchronize();
      device_->copy(result.data(), arguments_.outputs[0], result.bytes());
    }
    EXPECT_LE(relative_error(results[0], expected_), 2e-3);
    EXPECT_EQ(std::memcmp(results[0].data(), results[1].data(), expected_.bytes()), 0);
  }

  const Plan plan_ = GetParam().make();
  const Binding binding_ = bind_plan(plan_, {});
  Switches switches_;
  Device* device_ = nullptr;
  std::vector<std::shared_ptr<void>> blocks_;
  std::vector<DeviceSpan> constants_;
  std::unique_ptr<Executor> executor_;
  Arguments arguments_;
  Tensor expected_;
};

using TiledLayer = OnHopper;
using SpecialLayer = OnHopper;

TEST_P(TiledLayer, EveryChoiceMatchesTheInterpreter) {
  Constants constants(plan_);
  std::vector<Launch> launches;
  std::vector<std::string> names;
  for (const Target& target : targets()) {
    for (const GemmChoice& choice : gemm_choices()) {
      const auto step = choose_hopper_gemm_with({plan_, plan_.steps[0], target, constants}, choice)->plan(binding_);
      if (!step) continue;
      launches.push_back(step->launches.at(0));
      names.push_back(
          gemm_tile_type(choice.tile, 64) + ", sharing " + std::to_string(static_cast<int>(choice.sharing)) +
          (choice.share_weights ? ", shared weights" : "") + (choice.share_input ? ", shared input, " : ", ") +
          std::to_string(choice.splits) + " parts, " + std::to_string(target.multiprocessors) + " multiprocessors");
    }
  }
  ASSERT_FALSE(launches.empty());
  load(launches);  // compiles them side by side
  for (size_t i = 0; i < launches.size(); ++i) {
    SCOPED_TRACE(names[i]);
    expect_right({{launches[i]}}, constants);
  }
}

TEST_P(SpecialLayer, MatchesTheInterpreter) {
  for (const Target& target : targets()) {
    Planner planner(plan_, target, "few_rows");
    constants_.clear();
    const std::vector<StepLaunches> steps = planner.plan(binding_);
    expect_right(steps[0], planner.constants());
  }
}

std::string layer_name(const ::testing::TestParamInfo<LayerCase>& test) { return test.param.name; }

INSTANTIATE_TEST_SUITE_P(Hopper, TiledLayer, ::testing::ValuesIn(tiled_layers()), layer_name);
INSTANTIATE_TEST_SUITE_P(Hopper, SpecialLayer, ::testing::ValuesIn(special_layers()), layer_name);

}  // namespace
}  // namespace pliant::testing
