#include "backends/cuda/device/device.h"

#include <array>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/text.h"

namespace pliant::cuda {
namespace {

constexpr int kOldestSm = 75;

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Device& Device::open(int index) {
  static std::mutex mutex;
  // Never destroyed: at exit the driver may have gone first, and engines may still be alive.
  static auto& devices = *new std::map<int, Device*>;
  const std::lock_guard lock(mutex);
  Device*& device = devices[index];
  if (device == nullptr) device = new Device(index);
  return *device;
}

Device::Device(int index) : index_(index) {
  const Driver& api = driver();
  int count = 0;
  check(api.device_count(&count), "count the GPUs");
  if (index < 0 || index >= count)
    fail_device("there is no cuda:{}; the driver finds {}", index, counted(count, "GPU"));
  check(api.device_get(&handle_, index), "open the GPU");
  std::array<char, 256> name{};
  check(api.device_name(name.data(), name.size() - 1, handle_), "read the GPU's name");
  name_ = name.data();
  target_ = {10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                 attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
             attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
             static_cast<size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN))};
  if (target_.sm < kOldestSm) fail_device("{} is SM{}, but pliant needs SM{} or later", name_, target_.sm, kOldestSm);

  check(api.retain_primary_context(&context_, handle_), "open the GPU");
  const Scope scope(*this);
  size_t free = 0;
  check(api.memory_info(&free, &total_bytes_), "read the size of the GPU's memory");
  check(api.create_stream(&copy_stream_, CU_STREAM_NON_BLOCKING), "make a stream");
}

// A failure here shows in the very next call. Destructors use a Scope, so it must not throw.
Device::Scope::Scope(const Device& device) { driver().push_context(device.context_); }

Device::Scope::~Scope() {
  CUcontext context = nullptr;
  driver().pop_context(&context);
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().device_attribute(&value, which, handle_), "read the GPU's properties");
  return value;
}

size_t Device::free_bytes() const {
  const Scope scope(*this);
  size_t free = 0, total = 0;
  check(driver().memory_info(&free, &total), "read the size of the GPU's memory");
  return free;
}

void Device::check_allocation(CUresult result, size_t bytes, std::string_view purpose) const {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail_device("cuda:{} is out of memory: {:.0f} MiB are needed for {}, and {:.0f} of {:.0f} MiB are free", index_,
                mebibytes(bytes), purpose, mebibytes(free_bytes()), mebibytes(total_bytes_));
  }
  check(result, "allocate device memory");
}

std::shared_ptr<void> Device::allocate(size_t bytes, std::string_view purpose) const {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  check_allocation(driver().allocate(&address, std::max<size_t>(bytes, 1)), bytes, purpose);
  return {reinterpret_cast<void*>(address), [this](void* memory) {
            const Scope freeing(*this);
            driver().free(device_pointer(memory));
          }};
}

std::shared_ptr<void> Device::pin_host_memory(size_t bytes) const {
  const Scope scope(*this);
  void* address = nullptr;
  if (driver().allocate_host(&address, bytes, CU_MEMHOSTALLOC_PORTABLE) != CUDA_SUCCESS) return nullptr;
  return {address, [this](void* memory) {
            const Scope freeing(*this);
            driver().free_host(memory);
          }};
}

void Device::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  const Scope scope(*this);
  check(driver().copy_async(device_pointer(to), device_pointer(from), bytes, copy_stream_), "copy a tensor");
  check(driver().synchronize_stream(copy_stream_), "copy a tensor");
}

}  // namespace pliant::cuda
