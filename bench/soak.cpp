// Calls one engine from several threads, checks each answer, and prints its memory as lines of JSON. soak.py runs it.
// FOLDER holds model.onnx, and for each shape N and each take T (0 or 1) N-T-inputs.npz and N-T-outputs.npz.

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <future>
#include <limits>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>

#include "base/element.h"
#include "base/fail.h"
#include "formats/npy.h"
#include "pliant/engine.h"
#include "runtime/backend.h"

namespace pliant {
namespace {

constexpr int kReports = 10;
constexpr double kWrong = std::numeric_limits<double>::max();

struct Call {
  int shape;
  int take;
};

/// The shapes come in a new order each round, and from one to three times running. A GPU captures a graph on the
/// second call and replays it on the third, and the takes alternate so that the last answer is never the right one.
std::vector<std::vector<Call>> plan_visits(int shapes, int calls) {
  std::vector<int> order(static_cast<size_t>(shapes));
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(static_cast<unsigned>(shapes));
  std::vector<std::vector<Call>> visits;
  while (calls > 0) {
    const size_t place = visits.size() % order.size();
    if (place == 0) std::ranges::shuffle(order, random);
    const int length = std::min(calls, 1 + static_cast<int>(visits.size() % 3));
    std::vector<Call>& visit = visits.emplace_back();
    for (int k = 0; k < length; ++k) visit.push_back({order[place], calls-- % 2});
  }
  return visits;
}

/// The largest error over the largest wanted value. Shapes, types and whole numbers must be equal.
double difference(const Tensor& got, const Tensor& wanted) {
  if (got.type() != wanted.type() || got.shape() != wanted.shape()) return kWrong;
  double error = 0, largest = std::numeric_limits<float>::min();
  for (int64_t i = 0; i < got.count(); ++i) {
    const double right = read_real(wanted.type(), wanted.data(), i);
    const double gap = std::abs(read_real(got.type(), got.data(), i) - right);
    if (!std::isfinite(gap) || (gap > 0 && !is_float(got.type()))) return kWrong;
    error = std::max(error, gap);
    largest = std::max(largest, std::abs(right));
  }
  return error / largest;
}

size_t resident_bytes() {
  size_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

/// What every process together uses of a GPU. 0 for any other device.
size_t device_bytes(const Backend& backend) {
  for (const DeviceFact& fact : backend.facts()) {
    if (fact.name != "memory") continue;  // "81000 MiB, 80000 free"
    return (std::stoul(fact.value) - std::stoul(fact.value.substr(fact.value.find(',') + 1))) << 20;
  }
  return 0;
}

class Soak {
 public:
  Soak(const std::string& folder, const EngineOptions& options, int shapes, int calls)
      : folder_(folder),
        engine_(Model::load(folder + "/model.onnx"), options),
        backend_(open_backend(engine_.device())),
        visits_(plan_visits(shapes, calls)),
        calls_(calls) {
    report();
  }

  void work(bool has_own_context) {
    std::optional<Context> context;
    if (has_own_context) context.emplace(engine_);
    while (const std::vector<Call>* visit = next_visit()) {
      for (const Call call : *visit) {
        const std::string stem = fmt::format("{}/{}-{}-", folder_, call.shape, call.take);
        const Tensors inputs = read_npz(stem + "inputs.npz");
        const Tensors outputs = context ? context->run(inputs) : engine_.run(inputs);
        double worst = 0;
        for (const auto& [name, wanted] : read_npz(stem + "outputs.npz")) {
          worst = std::max(worst, difference(outputs.at(name), wanted));
        }
        count(call, worst);
      }
    }
  }

 private:
  const std::vector<Call>* next_visit() {
    const std::lock_guard lock(mutex_);
    return visited_ < visits_.size() ? &visits_[visited_++] : nullptr;
  }

  void count(Call call, double difference) {
    const std::lock_guard lock(mutex_);
    if (difference > worst_) {
      worst_ = difference;
      worst_shape_ = call.shape;
    }
    ++done_;
    if (done_ % std::max(calls_ / kReports, 1) == 0 || done_ == calls_) report();
  }

  void report() const {
    const size_t on_device = device_bytes(*backend_);
    const struct mallinfo2 heap = mallinfo2();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    fmt::print(
        R"({{"calls": {}, "seconds": {}, "resident": {}, "heap": {}, "device": {}, "worst": {}, "worst_shape": {}}})"
        "\n",
        done_, elapsed.count(), resident_bytes(), heap.uordblks + heap.hblkhd, on_device, worst_, worst_shape_);
    std::fflush(stdout);
  }

  std::string folder_;
  Engine engine_;
  std::shared_ptr<Backend> backend_;
  std::vector<std::vector<Call>> visits_;
  int calls_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  std::mutex mutex_;
  size_t visited_ = 0;
  int done_ = 0;
  double worst_ = 0;
  int worst_shape_ = 0;
};

void run_soak(const std::vector<std::string>& words) {
  if (words.size() != 6) fail("usage: pliant_soak FOLDER DEVICE fp32|fp16 SHAPES CALLS THREADS");
  const int shapes = std::stoi(words[3]), calls = std::stoi(words[4]), threads = std::stoi(words[5]);
  if (std::min({shapes, calls, threads}) < 1) fail("SHAPES, CALLS and THREADS must each be 1 or more");
  const Precision precision = words[2] == "fp16" ? Precision::kFp16 : Precision::kFp32;
  Soak soak(words[0], {.device = words[1], .precision = precision}, shapes, calls);
  std::vector<std::future<void>> callers(static_cast<size_t>(threads));
  for (size_t k = 0; k < callers.size(); ++k)
    callers[k] = std::async(std::launch::async, &Soak::work, &soak, k % 2 == 0);
  for (std::future<void>& caller : callers) caller.get();
}

}  // namespace
}  // namespace pliant

int main(int argc, char** argv) {
  try {
    pliant::run_soak({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
