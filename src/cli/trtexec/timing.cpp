#include "cli/trtexec/timing.h"

#include <algorithm>
#include <future>

#include "cli/elapsed.h"
#include "runtime/backend.h"

namespace pliant::cli::trtexec {
namespace {

constexpr double kDayInSeconds = 86'400;
constexpr int64_t kMostStreams = 256;

/// A context with tensors of its own on the device.
class Stream {
 public:
  /// `gpu` is null if transfers are left out, or there are none.
  Stream(const Engine& engine, const Tensors& inputs, const std::vector<std::string>& kept_on_host, Backend* gpu)
      : host_inputs_(inputs), gpu_(gpu), context_(engine) {
    for (const auto& [name, tensor] : inputs)
      inputs_[name] = std::ranges::count(kept_on_host, name) > 0 ? tensor : engine.to_device(tensor);
  }

  /// At least `least` runs, and until `milliseconds` have passed since `origin`.
  std::vector<Query> repeat(Clock::time_point origin, int64_t least, double milliseconds) {
    std::vector<Query> queries;
    while (std::ssize(queries) < least || milliseconds_since(origin) < milliseconds) queries.push_back(once(origin));
    return queries;
  }

  const Tensors& outputs() const { return outputs_; }

 private:
  Query once(Clock::time_point origin) {
    Query query{.start = milliseconds_since(origin)};
    if (gpu_ != nullptr) query.to_device = upload();
    query.compute = context_.time([&] {
      const Clock::time_point start = Clock::now();
      context_.enqueue(inputs_, outputs_);
      query.enqueue = milliseconds_since(start);
    });
    context_.synchronize();
    if (gpu_ != nullptr) query.to_host = download();
    query.end = milliseconds_since(origin);
    return query;
  }

  double upload() {
    const Clock::time_point start = Clock::now();
    for (const auto& [name, tensor] : inputs_) {
      if (tensor.location().kind != Location::kHost)
        gpu_->copy(tensor.data(), host_inputs_.at(name).data(), tensor.bytes());
    }
    return milliseconds_since(start);
  }

  double download() {
    for (const auto& [name, tensor] : outputs_) downloaded_.resize(std::max(downloaded_.size(), tensor.bytes()));
    const Clock::time_point start = Clock::now();
    for (const auto& [name, tensor] : outputs_) gpu_->copy(downloaded_.data(), tensor.data(), tensor.bytes());
    return milliseconds_since(start);
  }

  const Tensors& host_inputs_;
  Backend* gpu_;
  Tensors inputs_;
  Tensors outputs_;
  std::vector<std::byte> downloaded_;
  Context context_;
};

/// The first stream runs on this thread, and each other one on a thread of its own.
std::vector<Query> repeat_on_all(std::vector<Stream>& streams, int64_t least, double milliseconds) {
  const Clock::time_point origin = Clock::now();
  std::vector<std::future<std::vector<Query>>> others;
  for (Stream& stream : std::span(streams).subspan(1))
    others.push_back(std::async(std::launch::async, &Stream::repeat, &stream, origin, least, milliseconds));
  std::vector<Query> queries = streams[0].repeat(origin, least, milliseconds);
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(queries));
  std::ranges::sort(queries, {}, &Query::start);
  return queries;
}

}  // namespace

Schedule schedule_of(const CommandLine& flags) {
  return {.warm_up_ms = flags.number("--warmUp", 200, 0, 1000 * kDayInSeconds),
          .duration_ms = 1000 * flags.number("--duration", 3, 0, kDayInSeconds),
          .iterations = std::max<int64_t>(flags.integer("--iterations", 10, 0, 100'000'000), 1),
          .streams = flags.integer("--infStreams", flags.integer("--streams", 1, 1, kMostStreams), 1, kMostStreams),
          .transfers = flags.has("--includeDataTransfers") || !flags.has("--noDataTransfers")};
}

Timing time_queries(const Engine& engine, const Tensors& inputs, const std::vector<std::string>& kept_on_host,
                    const Schedule& schedule) {
  const bool on_gpu = engine.device().starts_with("cuda");
  const std::shared_ptr<Backend> gpu = on_gpu && schedule.transfers ? open_backend(engine.device()) : nullptr;
  std::vector<Stream> streams;
  for (int64_t i = 0; i < schedule.streams; ++i) streams.emplace_back(engine, inputs, kept_on_host, gpu.get());

  // A first run finishes the compiling, and a GPU captures its graph on the second. Neither uses up --warmUp.
  Timing timing{.warm_up_queries = std::ssize(repeat_on_all(streams, on_gpu ? 2 : 1, 0))};
  timing.warm_up_queries += std::ssize(repeat_on_all(streams, 0, schedule.warm_up_ms));
  timing.queries = repeat_on_all(streams, schedule.iterations, schedule.duration_ms);
  timing.wall_ms = std::ranges::max(timing.queries, {}, &Query::end).end - timing.queries[0].start;
  for (const auto& [name, tensor] : streams[0].outputs()) timing.outputs[name] = engine.to_host(tensor);
  return timing;
}

}  // namespace pliant::cli::trtexec
