#include "backends/cuda/device/kernel_cache.h"

#include "backends/cuda/device/compiler.h"
#include "backends/cuda/device/device.h"
#include "base/fail.h"
#include "base/parallel.h"

namespace pliant::cuda {
namespace {

std::string key_of_kernel(const KernelLaunch& launch) { return launch.name + "_" + digest_of(launch.source); }

template <typename Future>
bool is_ready(const Future& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

bool KernelCache::is_loaded(const KernelLaunch& launch) const {
  const std::lock_guard lock(mutex_);
  const auto found = functions_.find(key_of_kernel(launch));
  return found != functions_.end() && is_ready(found->second);
}

std::vector<CUfunction> KernelCache::load(Launches launches, const std::string& dump) {
  std::vector<Job> jobs;
  const std::vector<std::shared_future<CUfunction>> futures = claim(launches, jobs);
  if (!jobs.empty()) run(jobs, dump);
  std::vector<CUfunction> functions;
  for (const auto& future : futures) functions.push_back(future.get());
  return functions;
}

void KernelCache::load_in_background(Launches launches, const std::string& dump) {
  const auto jobs = std::make_shared<std::vector<Job>>();
  claim(launches, *jobs);
  if (jobs->empty()) return;
  std::list<std::future<void>> started(1);
  try {
    started.front() = std::async(std::launch::async, [this, jobs, dump] { run(*jobs, dump); });
  } catch (const std::exception&) {  // no thread can be had, and others may be waiting for these kernels
    return run(*jobs, dump);
  }
  const std::lock_guard lock(mutex_);
  background_.remove_if(is_ready<std::future<void>>);
  background_.splice(background_.end(), started);
}

void KernelCache::wait_for_background() {
  std::list<std::future<void>> running;  // its destructor waits, after the lock's
  const std::lock_guard lock(mutex_);
  running.swap(background_);
}

std::vector<std::shared_future<CUfunction>> KernelCache::claim(Launches launches, std::vector<Job>& jobs) {
  std::vector<std::shared_future<CUfunction>> futures;
  const std::lock_guard lock(mutex_);
  for (const KernelLaunch* launch : launches) {
    const auto [entry, is_new] = functions_.try_emplace(key_of_kernel(*launch));
    if (is_new) entry->second = jobs.emplace_back(Job{entry->first, *launch}).function.get_future();
    futures.push_back(entry->second);
  }
  return futures;
}

void KernelCache::run(std::vector<Job>& jobs, const std::string& dump) {
  run_in_parallel(jobs.size(), [&](size_t number) {
    Job& job = jobs[number];
    try {
      if (!dump.empty() && !write_whole_file(dump, job.key + ".cu", job.launch.source))
        fail("cannot write kernels to {}", dump);
      const std::string image = compile_kernel(job.launch.name, job.launch.source, device_.target().sm);
      if (!dump.empty()) write_whole_file(dump, job.key + ".cubin", image);
      job.function.set_value(load_function(job.launch, image));
    } catch (...) {
      // The next to ask tries again.
      const std::lock_guard lock(mutex_);
      functions_.erase(job.key);
      job.function.set_exception(std::current_exception());
    }
  });
}

CUfunction KernelCache::load_function(const KernelLaunch& launch, const std::string& image) const {
  const Driver& api = driver();
  const Device::Scope scope(device_);
  const std::string action = "load the kernel " + launch.name;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(api.load_module(&module, image.c_str()), action);
  check(api.module_function(&function, module, launch.name.c_str()), action);
  // Another launch of the same function may need more than this one, so a kernel that uses any gets all there is.
  int fixed = 0;
  check(api.function_attribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function), action);
  if (launch.shared_bytes > 0) {
    const int most = device_.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - fixed;
    check(api.set_function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most), action);
  }
  return function;
}

}  // namespace pliant::cuda
