// The library's entry points.

#include "base/fail.h"
#include "interop/onnxruntime/provider.h"

namespace pliant::ort {
namespace {

/// Tensors come and go in host memory, so ONNX Runtime sees a provider for its CPU, wherever pliant then runs them.
size_t offer_devices(OrtEpFactory* factory, std::span<const OrtHardwareDevice* const> hardware,
                     std::span<OrtEpDevice*> offered) {
  for (const OrtHardwareDevice* device : hardware) {
    if (offered.empty() || api().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    check(api().GetEpApi()->CreateEpDevice(factory, device, nullptr, nullptr, offered.data()));
    return 1;
  }
  return 0;
}

/// For an allocator, a data transfer and a stream. ONNX Runtime calls some of these without asking if they are there.
template <typename Object>
OrtStatus* none_needed(Object** result) {
  *result = nullptr;
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{.ort_version_supported = kApiVersion};
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "pliant"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return PLIANT_VERSION; };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t count,
                                   OrtEpDevice** offered, size_t room, size_t* offered_count) noexcept {
    return guarded([&] { *offered_count = offer_devices(self, {hardware, count}, {offered, room}); });
  };
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
    return guarded([&] { *provider = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept { return none_needed(allocator); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    return none_needed(transfer);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  factory.CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                         OrtSyncStreamImpl** stream) noexcept { return none_needed(stream); };
  return factory;
}

}  // namespace
}  // namespace pliant::ort

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                        size_t* count) {
  using namespace pliant::ort;
  if (!connect(*base))
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "pliant's provider needs ONNX Runtime 1.24 or later");
  return guarded([&] {
    if (room == 0) pliant::fail("ONNX Runtime has no room for another provider");
    factories[0] = new OrtEpFactory(make_factory());
    *count = 1;
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}
