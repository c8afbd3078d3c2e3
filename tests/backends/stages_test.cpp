#include <gmock/gmock.h>

#include <thread>

#include "contract/small_models.h"
#include "pliant/engine.h"

// What the C++ interface promises for a model that runs in stages. tests/python/test_stages.py has the operators.
namespace pliant::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// The positive elements of x, and x less their sum.
Model positives() {
  GraphBuilder builder("positives");
  const std::string x = builder.input("x", DType::kF32, {"length"});
  const std::string kept = builder.op("Compress", {x, builder.op("Greater", {x, builder.scalar(0)})});
  builder.output("kept", kept);
  builder.output("rest", builder.op("Sub", {x, builder.op("ReduceSum", {kept})}));
  return model_of(std::move(builder));
}

Tensors input(const std::vector<float>& values) { return {{"x", Tensor::of<float>({std::ssize(values)}, values)}}; }

class Stages : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    for (const BackendReport& report : survey_backends()) {
      if (report.name == GetParam() && !report.problem.empty()) GTEST_SKIP() << report.problem;
    }
    engine.emplace(positives(), EngineOptions{.device = GetParam()});
  }

  std::vector<float> values_of(const Tensor& tensor) const {
    const Tensor on_host = engine->to_host(tensor);
    return {on_host.values<float>().begin(), on_host.values<float>().end()};
  }

  std::optional<Engine> engine;
};

TEST_P(Stages, APlanLeavesOpenSizesOpen) {
  const RunPlan plan = engine->prepare({{"x", {5}}});
  EXPECT_THAT(plan.outputs.at("kept"), ElementsAre(-1));
  EXPECT_THAT(plan.outputs.at("rest"), ElementsAre(5));
  EXPECT_GT(plan.kernels, 0);
}

TEST_P(Stages, OnlyOutputsOfOpenSizeAreAllocatedAfresh) {
  Context context(*engine);
  const Tensor rest = engine->allocate(DType::kF32, {3});
  Tensors outputs{{"rest", rest}};
  context.enqueue(input({1, -2, 3}), outputs);
  context.synchronize();
  const Tensor first = outputs.at("kept");
  for (int run = 0; run < 3; ++run) context.enqueue(input({-1, 7, -3}), outputs);
  context.synchronize();
  EXPECT_THAT(values_of(first), ElementsAre(1, 3));
  EXPECT_THAT(values_of(outputs.at("kept")), ElementsAre(7));
  EXPECT_THAT(values_of(rest), ElementsAre(-8, 0, -10));
  EXPECT_THAT([&] { context.enqueue(input({1, 2}), outputs); }, ThrowsMessage<Error>(HasSubstr("'rest' must be")));
}

TEST_P(Stages, AnOutputOutlivesItsContext) {
  Tensors outputs;
  {
    Context context(*engine);
    context.enqueue(input({4, -2, 5}), outputs);
    context.synchronize();
  }
  EXPECT_THAT(values_of(outputs.at("kept")), ElementsAre(4, 5));
}

TEST_P(Stages, AProfileAndAPlanCoverEveryStage) {
  const std::vector<StepTime> steps = Context(*engine).profile(input({4, -2, 5}));
  EXPECT_THAT(steps, Contains(Field(&StepTime::nodes, Contains("/Compress"))));
  EXPECT_THAT(steps, Contains(Field(&StepTime::nodes, Contains("/Sub"))));
  EXPECT_THAT(engine->describe_plan({{"x", {3}}}), HasSubstr("stage 2"));
}

TEST_P(Stages, ThreadsShareAnEngine) {
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (size_t count = 0; count < 12; ++count) {
        const std::vector<float> wanted(count, static_cast<float>(thread + 1));
        std::vector<float> given = wanted;
        given.resize(count + thread + 1, -1);
        EXPECT_EQ(values_of(engine->run(input(given)).at("kept")), wanted);
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(OnEachDevice, Stages, ::testing::Values("reference", "cpu", "cuda"));

}  // namespace
}  // namespace pliant::testing
