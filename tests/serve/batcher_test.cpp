#include "serve/batching/batcher.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <latch>
#include <numeric>

#include "base/fail.h"
#include "serve/status.h"

namespace pliant::serve {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Outcome {
  std::vector<int> values;
  Failure failure{200, ""};
};

std::vector<int> counting(int first, int64_t count) {
  std::vector<int> values(static_cast<size_t>(count));
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Adds 1000 to each element, and fails on a negative one.
Tensors add_thousand(const Tensors& inputs) {
  const Tensor& x = inputs.at("x");
  Tensor y(x.type(), x.shape());
  std::ranges::transform(x.values<int>(), y.values<int>().begin(), [](int value) {
    if (value < 0) fail("{} is negative", value);
    return value + 1000;
  });
  return {{"y", y}};
}

std::future<Outcome> submit(Batcher& batcher, int first, const Shape& shape, Job job = {.key = "a"}, size_t axis = 0) {
  const auto outcome = std::make_shared<std::promise<Outcome>>();
  job.inputs["x"] = Tensor::of(shape, counting(first, element_count(shape)));
  job.rows = shape[axis];
  job.done = [outcome](const Tensors& outputs, const std::exception_ptr& error) {
    if (error) return outcome->set_value({.failure = failure_of(error)});
    const std::span<int> y = outputs.at("y").values<int>();
    outcome->set_value({{y.begin(), y.end()}});
  };
  std::future<Outcome> result = outcome->get_future();
  batcher.submit(std::move(job));
  return result;
}

/// A batcher whose only instance is busy until `open`, so that the queue holds just what a test puts in it.
class Held {
 public:
  explicit Held(BatchPolicy policy, size_t axis = 0)
      : batcher_({[this](const Tensors& inputs) { return run(inputs); }}, std::move(policy), {{"x", axis}},
                 {{"y", axis}}) {
    submit(batcher_, 0, {1}, {});
    has_started_.wait();
  }
  ~Held() { open(); }

  Batcher& operator*() { return batcher_; }
  void open() {
    if (!std::exchange(is_open_, true)) gate_.count_down();
  }
  /// Of each run so far but the first: the input's shape, or its first element.
  std::vector<Shape> shapes;
  std::vector<int> firsts;

 private:
  Tensors run(const Tensors& inputs) {
    if (!std::exchange(has_run_, true)) {
      has_started_.count_down();
      gate_.wait();
    } else {
      shapes.push_back(inputs.at("x").shape());
      firsts.push_back(inputs.at("x").values<int>()[0]);
    }
    return add_thousand(inputs);
  }

  bool has_run_ = false;
  bool is_open_ = false;
  std::latch has_started_{1};
  std::latch gate_{1};
  Batcher batcher_;
};

TEST(Batcher, JoinsByKeyAndGivesEachItsOwnRows) {
  Held held({});
  auto a = submit(*held, 10, {1, 2});
  auto other = submit(*held, 20, {1, 3}, {.key = "b"});
  auto b = submit(*held, 30, {2, 2});
  auto alone = submit(*held, 40, {1, 2}, {});
  auto also_alone = submit(*held, 50, {1, 2}, {});
  held.open();
  EXPECT_EQ(a.get().values, counting(1010, 2));
  EXPECT_EQ(other.get().values, counting(1020, 3));
  EXPECT_EQ(b.get().values, counting(1030, 4));
  EXPECT_EQ(alone.get().values, counting(1040, 2));
  EXPECT_EQ(also_alone.get().values, counting(1050, 2));
  EXPECT_THAT(held.shapes, ElementsAre(Shape{3, 2}, Shape{1, 3}, Shape{1, 2}, Shape{1, 2}));

  const Statistics counts = (*held).statistics();
  EXPECT_EQ(counts.success.count, 6);
  EXPECT_EQ(counts.inference_count, 7);
  EXPECT_EQ(counts.execution_count, 5);
  EXPECT_EQ(counts.batches.at(3).infer.count, 1);
}

TEST(Batcher, JoinsRequestsThatAreLargeEnoughForSeveralThreads) {
  constexpr int64_t kColumns = 100'003;
  for (const size_t axis : {0, 1}) {
    Held held({}, axis);
    const auto shape_of = [&](int64_t rows) { return axis == 0 ? Shape{rows, 2, kColumns} : Shape{2, rows, kColumns}; };
    std::vector<std::future<Outcome>> outcomes;
    for (int rows = 1; rows <= 5; ++rows)
      outcomes.push_back(submit(*held, 7 * rows, shape_of(rows), {.key = "a"}, axis));
    held.open();
    for (int rows = 1; rows <= 5; ++rows)
      EXPECT_TRUE(outcomes[rows - 1].get().values == counting(1000 + 7 * rows, 2 * kColumns * rows)) << rows;
    EXPECT_THAT(held.shapes, ElementsAre(shape_of(15)));
  }
}

TEST(Batcher, JoinsAlongAnInnerAxis) {
  Held held({}, 1);
  auto a = submit(*held, 0, {2, 1, 3}, {.key = "a"}, 1);
  auto b = submit(*held, 100, {2, 2, 3}, {.key = "a"}, 1);
  held.open();
  EXPECT_EQ(a.get().values, counting(1000, 6));
  EXPECT_EQ(b.get().values, counting(1100, 12));
  EXPECT_THAT(held.shapes, ElementsAre(Shape{2, 3, 3}));
}

TEST(Batcher, KeepsABatchWithinItsRowsAndBytes) {
  Held held({.max_rows = 4, .max_bytes = 100});
  for (const int64_t rows : {3, 2, 2, 9}) submit(*held, 0, {rows});
  for (int i = 0; i < 2; ++i) submit(*held, 0, {1}, {.key = "b", .bytes = 40});
  auto last = submit(*held, 0, {1}, {.key = "b", .bytes = 40});
  held.open();
  last.wait();
  EXPECT_THAT(held.shapes, ElementsAre(Shape{3}, Shape{4}, Shape{9}, Shape{2}, Shape{1}));
}

TEST(Batcher, WaitsForAPreferredSizeAndLetsOtherShapesPass) {
  Batcher batcher({add_thousand}, {.preferred_rows = {3}, .max_delay = 1h, .timeout = 2h}, {{"x", 0}}, {{"y", 0}});
  auto first = submit(batcher, 1, {1});
  EXPECT_EQ(submit(batcher, 5, {3}, {.key = "b"}).get().values, counting(1005, 3));
  EXPECT_EQ(batcher.statistics().pending, 1);
  EXPECT_EQ(submit(batcher, 2, {2}).get().values, counting(1002, 2));
  EXPECT_EQ(first.get().values, counting(1001, 1));
  EXPECT_EQ(batcher.statistics().execution_count, 2);
}

TEST(Batcher, RunsWhatItHasWhenTheDelayIsOver) {
  Batcher batcher({add_thousand}, {.max_delay = 5ms}, {{"x", 0}}, {{"y", 0}});
  EXPECT_EQ(submit(batcher, 1, {1}).get().values, counting(1001, 1));
  EXPECT_GE(batcher.statistics().queue.time, 5ms);
}

TEST(Batcher, OneRequestsFaultFailsNoOther) {
  Held held({});
  std::vector<std::future<Outcome>> outcomes;
  for (const int first : {1, 2, -3, 4, 5, 6, -7}) outcomes.push_back(submit(*held, first, {1}));
  held.open();
  for (const int first : {1, 2, -3, 4, 5, 6, -7}) {
    const Outcome outcome = outcomes[static_cast<size_t>(std::abs(first) - 1)].get();
    EXPECT_EQ(outcome.values, counting(first + 1000, first > 0 ? 1 : 0));
    EXPECT_EQ(outcome.failure.message, first > 0 ? "" : fmt::format("{} is negative", first));
  }
  EXPECT_EQ(held.shapes.front(), Shape{7});
  EXPECT_EQ((*held).statistics().failures[kBackend], 2);
}

TEST(Batcher, TheLowestPriorityGoesFirst) {
  Held held({});
  auto last = submit(*held, 30, {1}, {.priority = 3});
  submit(*held, 10, {1}, {.priority = 1});
  submit(*held, 20, {1}, {.priority = 2});
  submit(*held, 11, {1}, {.priority = 1});
  held.open();
  last.wait();
  EXPECT_THAT(held.firsts, ElementsAre(10, 11, 20, 30));
}

TEST(Batcher, AFullQueueRefusesAtOnce) {
  Held held({.max_queue = 1});
  auto queued = submit(*held, 1, {1});
  EXPECT_THAT([&] { submit(*held, 2, {1}); }, ::testing::ThrowsMessage<StatusError>(HasSubstr("queue size")));
  held.open();
  EXPECT_EQ(queued.get().values, counting(1001, 1));
}

TEST(Batcher, ARequestTimesOutWhileTheInstanceIsBusy) {
  Held held({});
  auto patient = submit(*held, 1, {1});
  const Outcome outcome = submit(*held, 2, {1}, {.timeout = 1ms}).get();
  EXPECT_EQ(outcome.failure.status, 503);
  EXPECT_THAT(outcome.failure.message, HasSubstr("timeout"));
  held.open();
  EXPECT_EQ(patient.get().values, counting(1001, 1));
  EXPECT_EQ((*held).statistics().failures[kRejected], 1);
}

TEST(Batcher, InstancesRunSideBySide) {
  std::latch both(2);
  const auto meet = [&](const Tensors& inputs) {
    both.arrive_and_wait();
    return add_thousand(inputs);
  };
  Batcher batcher({meet, meet}, {}, {}, {});
  auto a = submit(batcher, 1, {1}, {});
  auto b = submit(batcher, 2, {1}, {});
  EXPECT_EQ(a.get().values, counting(1001, 1));
  EXPECT_EQ(b.get().values, counting(1002, 1));
}

TEST(Batcher, ItsEndAnswersWhatIsWaiting) {
  std::future<Outcome> waiting;
  {
    Batcher batcher({add_thousand}, {.max_delay = 1h, .timeout = 2h}, {{"x", 0}}, {{"y", 0}});
    waiting = submit(batcher, 1, {1});
  }
  EXPECT_EQ(waiting.get().values, counting(1001, 1));
}

TEST(Batcher, ManyClientsEachGetTheirOwnAnswer) {
  constexpr int kClients = 16;
  constexpr int kRequests = 200;
  Batcher batcher({add_thousand, add_thousand, add_thousand}, {.max_rows = 8, .max_delay = 50us}, {{"x", 0}},
                  {{"y", 0}});
  const auto client = [&](int number) {
    for (int i = 0; i < kRequests; ++i) {
      const Shape shape{1 + i % 3, 1 + (number + i) % 2};
      const int first = i % 10 == 0 ? -100 : 10 * (number * kRequests + i);
      const Outcome outcome = submit(batcher, first, shape, {.key = std::to_string(shape[1])}).get();
      EXPECT_EQ(outcome.values, counting(first + 1000, first < 0 ? 0 : element_count(shape)));
      EXPECT_LE(batcher.statistics().pending, kClients);
    }
  };
  {
    std::vector<std::jthread> clients;
    for (int number = 0; number < kClients; ++number) clients.emplace_back(client, number);
  }
  EXPECT_EQ(batcher.statistics().success.count, kClients * kRequests * 9 / 10);
  EXPECT_EQ(batcher.statistics().fail.count, kClients * kRequests / 10);
}

}  // namespace
}  // namespace pliant::serve
