#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <charconv>

#include "backends/reference/reference_backend.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/absent_device.h"
#include "runtime/backend.h"

namespace pliant {
namespace {

std::string library_folder() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&library_folder), &self) == 0) fail_device("libpliant cannot tell where it is");
  const std::string path = self.dli_fname;
  return path.substr(0, path.rfind('/') + 1);
}

/// A module stays loaded for good: its threads and its errors' types may outlive any one engine.
std::shared_ptr<Backend> open_module(const std::string& name, const BackendOptions& options, const char* needs) {
  const std::string path = library_folder() + "libpliant_" + name + ".so";
  if (access(path.c_str(), F_OK) != 0) {
    throw AbsentDevice(fmt::format(
        "this pliant was built without its {} back end: install {} and run scripts/setup again", name, needs));
  }
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "pliant_open_backend") : nullptr;
  if (entry == nullptr) fail_device("the {} back end cannot be loaded: {}", name, dlerror());
  return std::shared_ptr<Backend>(reinterpret_cast<decltype(&pliant_open_backend)>(entry)(options));
}

int gpu_index(const std::string& device) {
  if (device == "cuda") return 0;
  int index = -1;
  const char* end = device.data() + device.size();
  if (std::from_chars(device.data() + 5, end, index).ptr != end || index < 0) {
    fail("'{}' is not a device: write the GPU's number, as in cuda:0", device);
  }
  return index;
}

}  // namespace

std::shared_ptr<Backend> open_backend(const std::string& device, int threads) {
  if (threads < 0) fail("the number of threads cannot be {}", threads);
  if (device == "reference") return make_reference_backend();
  if (device == "cpu") return open_module("cpu", {.threads = threads}, "oneDNN and Highway");
  if (device == "cuda" || device.starts_with("cuda:")) {
    return open_module("cuda", {.device_index = gpu_index(device), .threads = threads}, "the CUDA toolkit and cuDNN");
  }
  if (device != "auto") {
    fail("there is no device '{}': choose auto, cpu, cuda, cuda:N or reference{}", device,
         device == "gpu" ? "; did you mean 'cuda'?" : suggestion(device, {"auto", "cpu", "cuda", "reference"}));
  }
  try {
    return open_backend("cuda", threads);
  } catch (const AbsentDevice& error) {
    log(LogLevel::kInfo, "running on the CPU, since {}", error.what());
  } catch (const Error& error) {
    static std::atomic<bool> has_warned = false;
    if (!has_warned.exchange(true)) log(LogLevel::kWarning, "running on the CPU, not the GPU: {}", error.what());
  }
  return open_backend("cpu", threads);
}

std::vector<BackendReport> survey_backends() {
  std::vector<BackendReport> reports;
  for (const char* name : {"reference", "cpu", "cuda"}) {
    BackendReport report{.name = name};
    try {
      report.facts = open_backend(name)->facts();
      report.usable = true;
    } catch (const Error& error) {
      report.problem = error.what();
    }
    reports.push_back(std::move(report));
  }
  return reports;
}

}  // namespace pliant
