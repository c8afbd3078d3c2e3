#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

#include "cpu/trial.h"
#include "runtime/backend.h"
#include "support/tensors.h"

namespace pliant::testing {
namespace {

/// A product with weights that lie, misaligned, at `memory`.
Trial product_with_weights_at(char* memory, const Tensor& weights) {
  Trial trial;
  const BufferId b = trial.plan.add_constant(Tensor(DType::kF32, weights.shape(), memory + 1));
  const MatMul product{trial.plan.dense_view(trial.input({2, weights.shape()[0]})), trial.plan.dense_view(b)};
  const Shape shape = {2, weights.shape()[1]};
  trial.add_step(product, shape, {trial.dense_store(shape, result_expr(DType::kF32))});
  return trial;
}

TEST(CpuWeights, MappedWeightsAreIntactAfterPacking) {
  const Tensor weights = random_tensor({100, 90}, 3);
  const size_t bytes = weights.bytes() + 1;
  // Pages that were changed in memory are not in the file, so giving them back would lose them.
  for (const bool changed_in_memory : {false, true}) {
    std::vector<char> content(bytes);
    if (!changed_in_memory) std::memcpy(&content[1], weights.data(), weights.bytes());
    std::FILE* file = std::tmpfile();
    ASSERT_NE(file, nullptr);
    std::fwrite(content.data(), 1, bytes, file);
    std::fflush(file);
    void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0);
    std::fclose(file);
    ASSERT_NE(mapping, MAP_FAILED);
    auto* memory = static_cast<char*>(mapping);
    if (changed_in_memory) std::memcpy(memory + 1, weights.data(), weights.bytes());
    mprotect(mapping, bytes, PROT_READ);

    product_with_weights_at(memory, weights).expect_agreement();
    EXPECT_EQ(std::memcmp(memory + 1, weights.data(), weights.bytes()), 0);
    munmap(mapping, bytes);
  }
}

TEST(CpuThreads, EachStepSeesAllOfTheLastWhileCallersShareAPlan) {
  constexpr int kSteps = 200;
  constexpr int64_t kCount = 70000;
  Trial trial;
  const Dim at = trial.indices({kCount})[0];
  BufferId last = trial.input({kCount});
  for (int k = 1; k <= kSteps; ++k) {
    // Half a turn, so that each thread reads what another wrote.
    const BufferId next = k == kSteps ? trial.output({kCount}) : trial.plan.add_temporary(DType::kF32, {kCount});
    trial.add_step(Map{}, {kCount}, {{trial.load(next, {at}), trial.load(last, {mod(at + kCount / 2, kCount)}) + 1.0}});
    last = next;
  }
  const auto backend = open_backend("cpu", 4);
  const auto executable = backend->compile(trial.plan);
  const auto bound = executable->bind(bind_plan(executable->plan(), {}));
  const auto call = [&](float start) {
    std::vector<float> in(kCount, start);
    std::vector<float> out(kCount);
    backend->make_executor(nullptr)->run(bound, {{in.data()}, {out.data()}});
    EXPECT_EQ(std::ranges::count(out, start + kSteps), kCount);
  };
  const std::jthread other(call, 1000.0F);
  call(0);
}

#ifdef __clang__
constexpr bool kHasLlvmOpenMp = true;
#else
constexpr bool kHasLlvmOpenMp = false;
#endif

TEST(CpuThreads, FollowTheOptionOrElseStayWithinTheAffinity) {
  const auto threads_of = [](int option) {
    const std::vector<DeviceFact> facts = open_backend("cpu", option)->facts();
    return std::stoi(std::ranges::find(facts, "threads", &DeviceFact::name)->value);
  };
  EXPECT_EQ(threads_of(5), 5);
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  EXPECT_LE(threads_of(0), CPU_COUNT(&before));
  if (kHasLlvmOpenMp) GTEST_SKIP() << "LLVM's OpenMP reads the affinity only when it starts";
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(threads_of(0), 1);
  sched_setaffinity(0, sizeof(before), &before);
}

}  // namespace
}  // namespace pliant::testing
