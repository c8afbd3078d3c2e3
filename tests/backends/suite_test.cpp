#include "support/suite.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <thread>

#include "api/precision.h"
#include "pliant/contract.h"
#include "pliant/engine.h"
#include "support/tensors.h"
#include "support/unoptimised.h"

namespace pliant::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const auto kDevices = ::testing::Values("reference", "cpu", "cuda");

/// Why a device cannot be used here, or nothing.
std::string problem_with(const std::string& device) {
  static const std::vector<BackendReport> reports = survey_backends();
  for (const BackendReport& report : reports) {
    if (report.name == device) return report.problem;
  }
  return "no such back end";
}

bool gpu_lacks_bf16() {
  const SuiteCase test = suite().front();
  try {
    Engine(test.model(), {.device = "cuda", .precision = Precision::kBf16}).run(inputs_for(test.model(), test.runs[0]));
  } catch (const Error& error) {
    return std::string_view(error.what()).starts_with("bf16 needs a GPU of SM80");
  }
  return false;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

const Tensors& expected_outputs(const SuiteCase& test, size_t run) {
  static std::map<std::pair<std::string, size_t>, Tensors> known;
  Tensors& outputs = known[{test.name, run}];
  if (outputs.empty()) outputs = run_unoptimised(test.model(), inputs_for(test.model(), test.runs[run]));
  return outputs;
}

/// bf16 has three bits fewer than fp16.
double tolerance_of(Precision precision) {
  if (precision == Precision::kBf16) return 8e-2;
  return precision == Precision::kFp16 ? 1e-2 : 1e-4;
}

class Suite : public ::testing::TestWithParam<std::tuple<std::string, Precision, SuiteCase>> {};

TEST_P(Suite, MatchesThePlanAsTraced) {
  const auto& [device, precision, test] = GetParam();
  if (!problem_with(device).empty()) GTEST_SKIP() << problem_with(device);
  if (precision == Precision::kBf16 && device == "cuda" && gpu_lacks_bf16()) GTEST_SKIP() << "bf16 needs SM80 or later";
  const Model model = test.model();
  const Engine engine(model, {.device = device, .precision = precision});
  for (size_t run = 0; run < test.runs.size(); ++run) {
    const Tensors inputs = inputs_for(model, test.runs[run]);
    engine.run(inputs);
    // A shape's second and third runs may take other paths, such as a captured graph.
    const Tensors second = engine.run(inputs);
    const Tensors third = engine.run(inputs);
    for (const auto& [name, expected] : expected_outputs(test, run)) {
      SCOPED_TRACE(name + " at " + to_string(test.runs[run][0]));
      EXPECT_EQ(third.at(name).type(), expected.type());
      EXPECT_LE(relative_error(third.at(name), expected), tolerance_of(precision));
      EXPECT_TRUE(same_bits(second.at(name), third.at(name)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, Suite,
                         ::testing::Combine(kDevices,
                                            ::testing::Values(Precision::kFp32, Precision::kFp16, Precision::kBf16),
                                            ::testing::ValuesIn(suite())),
                         [](const auto& test) {
                           const std::string precision(precision_name(std::get<1>(test.param)));
                           return std::get<0>(test.param) + "_" + precision + "_" + std::get<2>(test.param).name;
                         });

class Device : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!problem_with(GetParam()).empty()) GTEST_SKIP() << problem_with(GetParam());
  }

  static Engine engine_for(const Model& model) {
    return Engine(model, {.device = GetParam(), .precision = Precision::kFp32});
  }
};

TEST_P(Device, ThreadsShareOneEngineAcrossShapes) {
  const SuiteCase& test = suite_case("feature_pyramid");
  const Model model = test.model();
  const Engine engine = engine_for(model);
  const std::vector<Tensors> expected{expected_outputs(test, 0), expected_outputs(test, 1)};
  std::vector<double> errors(4);
  std::vector<std::thread> threads;
  for (size_t t = 0; t < errors.size(); ++t) {
    threads.emplace_back([&, t] {
      Context context(engine);
      for (size_t call = t; call < t + 4; ++call) {
        const Tensors outputs = context.run(inputs_for(model, test.runs[call % 2]));
        errors[t] = std::max(errors[t], relative_error(outputs.at("y1"), expected[call % 2].at("y1")));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(errors, ::testing::Each(::testing::Le(1e-4)));
}

TEST_P(Device, EachCallUsesTheTensorsThatItIsGiven) {
  const Model model = suite_case("transformer_block").model();
  const Engine engine = engine_for(model);
  Context context(engine);
  std::vector<Tensors> inputs;
  std::vector<Tensors> outputs(4);
  for (uint32_t seed = 0; seed < outputs.size(); ++seed)
    inputs.push_back({{"x", engine.to_device(random_tensor({1, 3, 8, 8}, seed))}});
  for (size_t call = 0; call < outputs.size(); ++call) context.enqueue(inputs[call], outputs[call]);
  context.synchronize();
  for (size_t call = 0; call < outputs.size(); ++call) {
    const Tensors expected = run_unoptimised(model, {{"x", engine.to_host(inputs[call].at("x"))}});
    EXPECT_LE(relative_error(engine.to_host(outputs[call].at("y0")), expected.at("y0")), 1e-4);
  }
}

TEST_P(Device, AnIndexOutOfRangeIsAnErrorAndTheEngineLivesOn) {
  const Engine engine = engine_for(suite_case("indexing").model());
  EXPECT_THAT(
      [&] {
        engine.run({{"ids", Tensor::of<int64_t>({1, 2}, {1, 1000000})}});
      },
      ThrowsMessage<Error>(::testing::ContainsRegex("Gather: the index [0-9]+ is out of range")));
  EXPECT_EQ(engine.run({{"ids", Tensor::of<int64_t>({1, 2}, {1, 2})}}).at("y0").shape(), (Shape{1, 2, 24}));
}

TEST_P(Device, AnOverflowIsReportedByTheTimeThatItsRunIsAwaited) {
  const Model model = suite_case("feature_pyramid").model();
  const Engine engine(model, {.device = GetParam(), .precision = Precision::kFp16});
  Context context(engine);
  const Tensors plain{{"x", engine.to_device(random_tensor({1, 3, 4, 4}, 1))}};
  const Tensors huge{{"x", engine.to_device(random_tensor({1, 3, 4, 4}, 1, 1e7F))}};
  Tensors outputs;
  const auto run = [&](const Tensors& inputs) {
    context.enqueue(inputs, outputs);
    if (GetParam() == "cuda") context.enqueue(plain, outputs);  // a later run does not wipe the report
    context.synchronize();
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT([&] { run(huge); }, ThrowsMessage<Error>(HasSubstr("--precision bf16")));
    EXPECT_NO_THROW(run(plain));
  }
}

TEST_P(Device, WrongCallsNameTheirCause) {
  const Engine engine = engine_for(suite_case("feature_pyramid").model());
  const Tensor good = random_tensor({1, 3, 4, 4}, 1);
  EXPECT_THAT(
      [&] {
        engine.run({{"image", good}});
      },
      ThrowsMessage<Error>(HasSubstr("no input 'image': it takes 'x'")));
  EXPECT_THAT([&] { engine.run({}); }, ThrowsMessage<Error>(HasSubstr("'x' is missing")));
  EXPECT_THAT(
      [&] {
        engine.run({{"x", good.converted(DType::kF64)}});
      },
      ThrowsMessage<Error>(HasSubstr("must be float32, not float64")));
  EXPECT_THAT(
      [&] {
        engine.run({{"x", random_tensor({1, 3, 4, 5}, 1)}});
      },
      ThrowsMessage<ShapeError>(HasSubstr("Concat")));
  Tensors outputs{{"y0", engine.allocate(DType::kF32, {1, 21, 4, 4})}};
  EXPECT_THAT(
      [&] {
        Context(engine).enqueue({{"x", good}}, outputs);
      },
      ThrowsMessage<Error>(HasSubstr("float32 1x21x2x2")));
}

INSTANTIATE_TEST_SUITE_P(Backends, Device, kDevices, [](const auto& test) { return test.param; });

}  // namespace
}  // namespace pliant::testing
