#include "backends/cuda/device/compiler.h"

#include <cuda.h>
#include <nvrtc.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "backends/cuda/device/embedded.h"
#include "backends/cuda/device/shared_library.h"
#include "backends/cuda/device/versions.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"

namespace pliant::cuda {
namespace {

// The oldest that the kernels are tested with. An older one is tried all the same.
constexpr int kOldestNvrtc = 1203;

// clang-format off
#define PLIANT_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) \
  X(nvrtcGetErrorString) \
  X(nvrtcGetNumSupportedArchs) \
  X(nvrtcGetSupportedArchs) \
  X(nvrtcCreateProgram) \
  X(nvrtcDestroyProgram) \
  X(nvrtcCompileProgram) \
  X(nvrtcGetProgramLogSize) \
  X(nvrtcGetProgramLog) \
  X(nvrtcGetCUBINSize) \
  X(nvrtcGetCUBIN) \
  X(nvrtcGetPTXSize) \
  X(nvrtcGetPTX)
// clang-format on

struct Nvrtc {
#define PLIANT_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PLIANT_NVRTC_FUNCTIONS(PLIANT_DECLARE)
#undef PLIANT_DECLARE
  int major = 0;
  int minor = 0;
  std::vector<int> architectures;

  Nvrtc() {
    std::vector<std::string> files = {"libnvrtc.so.13", "libnvrtc.so.12"};
    if (preferred_major_version() < 13) std::swap(files[0], files[1]);
    if (!driver_takes(13)) files.pop_back();
    const SharedLibrary library("NVRTC", files, how_to_install("cuda-nvrtc"));
#define PLIANT_FIND(name) library.find(name, #name);
    PLIANT_NVRTC_FUNCTIONS(PLIANT_FIND)
#undef PLIANT_FIND
    check(nvrtcVersion(&major, &minor));
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    architectures.resize(static_cast<size_t>(count));
    check(nvrtcGetSupportedArchs(architectures.data()));
  }

  int version() const { return major * 100 + minor; }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail_device("NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  template <typename GetSize, typename Get>
  std::string fetch(nvrtcProgram program, GetSize get_size, Get get) const {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc library;
  return library;
}

// The first option names the architecture.
std::vector<std::string> options_for(int sm) {
  const std::vector<int>& known = nvrtc().architectures;
  const auto later = std::upper_bound(known.begin(), known.end(), sm);
  if (later == known.begin()) fail_device("NVRTC {} cannot compile for SM{}", nvrtc_version(), sm);
  const int nearest = *(later - 1);
  std::vector<std::string> options = {
      nearest == sm ? fmt::format("-arch=sm_{}{}", sm, sm == 90 ? "a" : "") : fmt::format("-arch=compute_{}", nearest),
      "-std=c++17", "-default-device"};
  if (nvrtc().version() >= 1204) options.emplace_back("-minimal");
  return options;
}

// The embedded files that `text` names, and those that they name. A change to any other keeps the cache's entry.
void collect_includes(std::string_view text, std::vector<const EmbeddedFile*>& found) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (std::ranges::count(found, &file) > 0 || text.find(fmt::format("\"{}\"", file.name)) == text.npos) continue;
    found.push_back(&file);
    collect_includes(file.text, found);
  }
}

std::string run_nvrtc(const std::string& name, const std::string& source,
                      const std::vector<const EmbeddedFile*>& includes, const std::vector<std::string>& options) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names, texts, arguments;
  for (const EmbeddedFile* file : includes) {
    names.push_back(file->name);
    texts.push_back(file->text);
  }
  for (const std::string& option : options) arguments.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, source.c_str(), (name + ".cu").c_str(), static_cast<int>(names.size()),
                                   texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);
  const nvrtcResult result = api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  const std::string messages = api.fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  if (result != NVRTC_SUCCESS && api.version() < kOldestNvrtc) {
    fail_device("NVRTC {} is too old for the kernel {}: install 12.3 or later", nvrtc_version(), name);
  }
  if (result == NVRTC_ERROR_COMPILATION) fail_internal("the kernel {} does not compile:\n{}", name, messages.c_str());
  if (result != NVRTC_SUCCESS) fail_device("NVRTC failed: {} {}", api.nvrtcGetErrorString(result), messages.c_str());
  if (messages.size() > 1) log(LogLevel::kDebug, "{}", messages.c_str());
  return options[0].starts_with("-arch=sm_") ? api.fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                                             : api.fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX);
}

}  // namespace

std::string nvrtc_version() { return fmt::format("{}.{}", nvrtc().major, nvrtc().minor); }

std::string compile_kernel(const std::string& name, const std::string& source, int sm, const DiskCache& cache) {
  const std::vector<std::string> options = options_for(sm);
  std::vector<const EmbeddedFile*> includes;
  collect_includes(source, includes);

  std::string everything = fmt::format("{} {}\n{}", nvrtc_version(), join(options, " "), source);
  for (const EmbeddedFile* file : includes) everything += file->text;
  const std::string key = digest_of(everything);
  if (std::optional<std::string> image = cache.read(key)) return std::move(*image);

  const auto start = std::chrono::steady_clock::now();
  std::string image = run_nvrtc(name, source, includes, options);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  log(LogLevel::kDebug, "compiled {} for SM{} in {:.2f} s", name, sm, taken.count());
  cache.write(key, image);
  return image;
}

}  // namespace pliant::cuda
