#include "serve/models/store.h"

#include <gmock/gmock.h>

#include <thread>

#include "base/fail.h"
#include "serve/batching/batcher.h"
#include "serve/status.h"

namespace pliant::serve {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

auto versions(const std::vector<int64_t>& numbers) {
  return [numbers] {
    std::vector<ServedModel> models;
    for (const int64_t number : numbers) models.push_back({"m", number});
    return models;
  };
}

Failure refusal(const ModelStore& store, const std::string& name, const std::string& version = "") {
  try {
    store.find(name, version);
    return {200, ""};
  } catch (...) {
    return failure_of(std::current_exception());
  }
}

TEST(ModelStore, FindsTheLatestOrANamedVersion) {
  ModelStore store;
  store.load("model", versions({2, 10}));
  EXPECT_EQ(store.find("model")->version, 10);
  EXPECT_EQ(store.find("model", "2")->version, 2);
  EXPECT_THAT(refusal(store, "model", "3").message, HasSubstr("it has 2, 10"));
  EXPECT_THAT(refusal(store, "modle").message, HasSubstr("did you mean 'model'?"));
}

TEST(ModelStore, AFailedLoadKeepsTheOldVersionAndTheReason) {
  ModelStore store;
  const auto broken = []() -> std::vector<ServedModel> { fail("it is truncated"); };
  store.load("m", versions({1}));
  EXPECT_THROW(store.load("m", broken), Error);
  EXPECT_THROW(store.load("new", broken), Error);
  EXPECT_EQ(store.find("m")->version, 1);
  EXPECT_THAT(refusal(store, "new").message, HasSubstr("it is truncated"));
  ASSERT_EQ(store.absent().size(), 1);
  EXPECT_EQ(store.absent()[0].state, "UNAVAILABLE");
}

TEST(ModelStore, OnlyAFirstLoadTurnsRequestsAway) {
  ModelStore store;
  for (const int status : {503, 200}) {
    store.load("m", [&] {
      EXPECT_EQ(refusal(store, "m").status, status);
      return versions({1})();
    });
  }
}

TEST(ModelStore, AnUnloadWaitsForThoseWhoHoldTheModel) {
  ModelStore store;
  store.load("m", versions({1}));
  std::shared_ptr<const ServedModel> held = store.find("m");
  std::future<void> unloading = std::async(std::launch::async, [&] { store.unload("m"); });
  while (refusal(store, "m").status != 404) std::this_thread::yield();
  EXPECT_EQ(unloading.wait_for(10ms), std::future_status::timeout);
  EXPECT_EQ(held->name, "m");
  held.reset();
  unloading.get();
}

/// The store never looks into an endpoint, so a bare batcher stands in for one. It answers with its version.
ServedModel model_with_batcher(int64_t version) {
  const auto answer = [version](const Tensors&) { return Tensors{{"y", Tensor::of<int64_t>({1}, {version})}}; };
  const auto batcher = std::make_shared<Batcher>(std::vector<Batcher::Instance>{answer, answer}, BatchPolicy{},
                                                 BatchAxes{}, BatchAxes{});
  return {"m", version, {std::reinterpret_pointer_cast<Endpoint>(batcher)}};
}

int64_t ask_version(const ModelStore& store) {
  const auto answer = std::make_shared<std::promise<int64_t>>();
  std::future<int64_t> version = answer->get_future();
  const auto done = [answer](const Tensors& outputs, const std::exception_ptr& error) {
    answer->set_value(error ? 0 : outputs.at("y").values<int64_t>()[0]);
  };
  reinterpret_cast<Batcher&>(*store.find("m")->endpoints[0]).submit({.done = done});
  return version.get();
}

TEST(ModelStore, NewVersionsDropNoRequest) {
  constexpr int64_t kVersions = 60;
  ModelStore store;
  store.load("m", [] { return std::vector{model_with_batcher(1)}; });
  std::vector<std::jthread> clients;
  for (int i = 0; i < 6; ++i) {
    clients.emplace_back([&] {
      for (int64_t seen = 1; seen < kVersions;) {
        const int64_t version = ask_version(store);
        ASSERT_GE(version, seen);
        ASSERT_EQ(store.loaded().size(), 1);
        seen = version;
      }
    });
  }
  for (int64_t version = 2; version <= kVersions; ++version) {
    store.load("m", [&] { return std::vector{model_with_batcher(version)}; });
    EXPECT_EQ(ask_version(store), version);
  }
}

}  // namespace
}  // namespace pliant::serve
