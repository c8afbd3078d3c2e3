// This program replaces operator new, so that any one allocation in the library can be made to fail.
#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <optional>

#include "pliant/engine.h"
#include "support/suite.h"
#include "support/tensors.h"

namespace {

constinit std::atomic<int64_t> allocations = 0;
constinit std::atomic<int64_t> doomed = -1;

}  // namespace

void* operator new(size_t bytes) {
  void* memory = allocations++ == doomed ? nullptr : std::malloc(bytes == 0 ? 1 : bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

// Sanitizers have their own of this form, whose memory must not go to free.
void* operator new(size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  return std::malloc(bytes == 0 ? 1 : bytes);
}

namespace pliant::testing {
namespace {

constexpr int64_t kTrials = 40;

Model staged_model() {
  Network net;
  const std::string x = net.tokens(16);
  const std::string found = net.op("NonZero", {net.op("Greater", {x, net.scalar(0.5F)})});
  const std::string picked = net.op("GatherND", {net.linear(x, 16, 16), net.transpose(found, {1, 0})});
  return std::move(net).model({picked});
}

class FailedAllocation : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const bool is_staged = GetParam() == "staged";
    inputs_ = inputs_for(model(), is_staged ? std::vector<Shape>{{2, 5, 16}} : suite_case(GetParam()).runs[0]);
    expected_ = Engine(model(), {.device = "reference"}).run(inputs_);
  }

  static Model model() { return GetParam() == "staged" ? staged_model() : suite_case(GetParam()).model(); }
  static Engine new_engine() { return Engine(model(), {.device = "cpu", .threads = 2}); }

  void expect_right(const Tensors& outputs) const {
    for (const auto& [name, tensor] : expected_) EXPECT_LE(relative_error(outputs.at(name), tensor), 1e-4) << name;
  }

  /// Fails allocations throughout a call, one in each trial. A call that survives must be right, and so must the next.
  void sweep(const std::function<Context()>& make_context) const {
    Context counted = make_context();
    const int64_t before = allocations;
    counted.run(inputs_);
    const int64_t count = allocations - before;
    int failures = 0;
    static int64_t sweeps = 0;  // so that --gtest_repeat tries other allocations
    const int64_t stride = count / kTrials + 1;
    for (int64_t number = sweeps++ % stride; number < count; number += stride) {
      SCOPED_TRACE(number);
      Context context = make_context();
      std::optional<Tensors> outputs;
      doomed = allocations + number;
      try {
        outputs = context.run(inputs_);
      } catch (const std::bad_alloc&) {
        ++failures;
      }
      doomed = -1;
      if (outputs) expect_right(*outputs);
      expect_right(context.run(inputs_));
    }
    EXPECT_GT(failures, 0);
  }

  Tensors inputs_;
  Tensors expected_;
};

TEST_P(FailedAllocation, InAFirstCallLeavesTheEngineUsable) {
  sweep([] { return Context(new_engine()); });
}

TEST_P(FailedAllocation, InALaterCallLeavesTheEngineUsable) {
  const Engine engine = new_engine();
  engine.run(inputs_);
  sweep([&] { return Context(engine); });
}

INSTANTIATE_TEST_SUITE_P(Networks, FailedAllocation,
                         ::testing::Values("feature_pyramid", "transformer_block", "routines", "staged"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace pliant::testing
