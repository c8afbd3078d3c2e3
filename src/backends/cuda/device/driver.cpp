#include "backends/cuda/device/driver.h"

#include "backends/cuda/device/shared_library.h"
#include "base/fail.h"
#include "runtime/absent_device.h"

namespace pliant::cuda {
namespace {

// The first whose graphs keep dependent launches. Functions are asked for as this version had them.
constexpr int kOldestDriver = 12030;

std::string reason(const Driver& table, CUresult result) {
  const char* name = "unknown";
  const char* text = "an unknown error";
  if (table.error_name(result, &name) != CUDA_SUCCESS || table.error_string(result, &text) != CUDA_SUCCESS) {
    return fmt::format("CUDA error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", text, name);
}

SharedLibrary open_library() {
  try {
    return {
        "the NVIDIA driver", {"libcuda.so.1"}, "install it, or give the container the GPU, or use the device 'cpu'"};
  } catch (const Error& error) {
    throw AbsentDevice(error.what());
  }
}

Driver open_driver() {
  const SharedLibrary library = open_library();
  Driver table;
  decltype(&cuDriverGetVersion) get_version = nullptr;
  library.find(get_version, "cuDriverGetVersion");
  if (get_version(&table.version) != CUDA_SUCCESS) throw AbsentDevice("libcuda.so.1 is a stub, not the NVIDIA driver");
  if (table.version < kOldestDriver) {
    fail_device("the NVIDIA driver supports CUDA {}.{}, but pliant needs 12.3 or later", table.version / 1000,
                table.version % 1000 / 10);
  }

  decltype(&cuGetProcAddress) get_address = nullptr;
  library.find(get_address, "cuGetProcAddress_v2");
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    void* address = nullptr;
    get_address(name, &address, kOldestDriver, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    if (address == nullptr) fail_device("the NVIDIA driver lacks {}", name);
    function = reinterpret_cast<Function>(address);
  };
#define PLIANT_FIND(member, function) find(table.member, #function);
  PLIANT_DRIVER_FUNCTIONS(PLIANT_FIND)
#undef PLIANT_FIND
  find(table.capture_info, "cuStreamGetCaptureInfo");
  find(table.set_capture_dependencies, "cuStreamUpdateCaptureDependencies");

  const CUresult result = table.init(0);
  if (result == CUDA_ERROR_NO_DEVICE) throw AbsentDevice("the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES");
  if (result != CUDA_SUCCESS) fail_device("cannot start the NVIDIA driver: {}", reason(table, result));
  return table;
}

}  // namespace

const Driver& driver() {
  static const Driver table = open_driver();
  return table;
}

void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail_device("cannot {}: {}", action, reason(driver(), result));
}

}  // namespace pliant::cuda
