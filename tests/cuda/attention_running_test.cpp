#include <gtest/gtest.h>

#include <cstring>
#include <limits>

#include "backends/cuda/executable.h"
#include "backends/cuda/executor.h"
#include "cuda/attention_cases.h"
#include "plan/interpret.h"
#include "pliant/error.h"
#include "support/tensors.h"

namespace pliant::testing {
namespace {

/// Rows in turn: plain; all but two keys hidden; the first half hidden by the lowest number; all of them hidden so.
void add_masks(const AttentionCase& entry, Tensor& bias) {
  const int64_t queries = bias.shape()[1];
  const int64_t keys = bias.shape()[2];
  const bool floats = entry.bias_type == DType::kF32;
  for (int64_t i = 0; i < bias.count(); ++i) {
    const int64_t query = entry.bias_transposed ? i % queries : i / keys % queries;
    const int64_t key = entry.bias_transposed ? i / queries % keys : i % keys;
    float& value = bias.values<float>()[i];
    if (query % 4 == 1 && key < keys - 2) value = -std::numeric_limits<float>::infinity();
    if (query % 4 == 2 && key < keys / 2) value = floats ? -3e38F : -65504;
    if (query % 4 == 3 && floats) value = -3e38F;
  }
}

std::vector<Tensor> inputs_of(const AttentionCase& entry) {
  const Plan plan = entry.make();
  const Binding binding = bind_plan(plan, entry.symbols());
  std::vector<Tensor> inputs;
  for (const BufferId id : plan.inputs) {
    Tensor values = random_tensor(binding.values(plan.buffer(id).shape), static_cast<uint32_t>(id) + 50);
    if (entry.bias_type && id == plan.inputs.back()) add_masks(entry, values);
    inputs.push_back(values.converted(plan.buffer(id).type));
  }
  return inputs;
}

Tensor output_of(const Plan& plan, const Binding& binding) {
  const Buffer& buffer = plan.buffer(plan.outputs[0]);
  return {buffer.type, binding.values(buffer.shape)};
}

Tensor interpreted(const AttentionCase& entry, const std::vector<Tensor>& inputs) {
  const Plan plan = entry.make();
  const Binding binding = bind_plan(plan, entry.symbols());
  Tensor output = output_of(plan, binding);
  std::vector<void*> memory(plan.buffers.size());
  for (size_t i = 0; i < inputs.size(); ++i) memory[plan.inputs[i]] = inputs[i].data();
  memory[plan.outputs[0]] = output.data();
  interpret(plan, plan.steps[0], binding.symbols, memory);
  return output;
}

double tolerance_of(DType type) {
  if (type == DType::kBF16) return 1.6e-2;  // it has three bits fewer than fp16
  return type == DType::kF32 ? 2e-5 : 2e-3;
}

class AttentionOnGpu : public ::testing::TestWithParam<AttentionCase> {
 protected:
  void SetUp() override {
    try {
      device_ = &cuda::Device::open(0);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// Runs by itself and then in a graph, each time over NaNs, and expects the same bits.
  Tensor run(const AttentionCase& entry, const std::vector<Tensor>& inputs, int plan_for_sm) const {
    cuda::Switches switches;
    switches.plan_for_sm = plan_for_sm;
    const cuda::CudaExecutable executable(*device_, switches, entry.make());
    const auto bound = executable.bind(bind_plan(executable.plan(), entry.symbols()));
    const auto executor = make_cuda_executor(*device_, switches, nullptr);
    std::vector<std::shared_ptr<void>> blocks;
    const auto upload = [&](const Tensor& tensor) {
      void* place = blocks.emplace_back(device_->allocate(tensor.bytes(), "a test")).get();
      device_->copy(place, tensor.data(), tensor.bytes());
      return place;
    };
    Arguments arguments;
    for (const Tensor& input : inputs) arguments.inputs.push_back(upload(input));
    std::vector<Tensor> outputs;
    for (int call = 0; call < 3; ++call) {
      const Tensor& output = outputs.emplace_back(output_of(executable.plan(), bound->binding()));
      std::memset(output.data(), 0xff, output.bytes());
      arguments.outputs = {upload(output)};
      executor->run(bound, arguments);
      executor->synchronize();
      device_->copy(output.data(), arguments.outputs[0], output.bytes());
      EXPECT_EQ(std::memcmp(output.data(), outputs[0].data(), output.bytes()), 0) << "call " << call;
    }
    return outputs[0];
  }

  void expect_on_every_path(const std::vector<Tensor>& inputs, const Tensor& expected) const {
    for (const int sm : {0, 75, 87}) {
      if (sm > device_->target().sm) continue;
      const Tensor actual = run(GetParam(), inputs, sm);
      EXPECT_LE(relative_error(actual, expected), tolerance_of(actual.type())) << "planned for " << sm;
    }
  }

 private:
  cuda::Device* device_ = nullptr;
};

class SmallAttention : public AttentionOnGpu {};
class LargeAttention : public AttentionOnGpu {};

TEST_P(SmallAttention, MatchesTheInterpreter) {
  const std::vector<Tensor> inputs = inputs_of(GetParam());
  expect_on_every_path(inputs, interpreted(GetParam(), inputs));
}

// The interpreter would take minutes. The fp32 kernel shares no arithmetic with the others, and is checked above.
TEST_P(LargeAttention, MatchesTheFloatKernel) {
  const std::vector<Tensor> inputs = inputs_of(GetParam());
  AttentionCase in_floats = GetParam();
  in_floats.output_type = DType::kF32;
  expect_on_every_path(inputs, run(in_floats, inputs, 0));
}

INSTANTIATE_TEST_SUITE_P(Cases, SmallAttention, ::testing::ValuesIn(small_attention_cases()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cases, LargeAttention, ::testing::ValuesIn(large_attention_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace pliant::testing
