#pragma once

#include <cuda.h>

#include <string_view>

namespace pliant::cuda {

// Each member's name, and the driver's. Their signatures are the same in CUDA 12 and 13.
#define PLIANT_DRIVER_FUNCTIONS(X)                         \
  X(init, cuInit)                                          \
  X(error_name, cuGetErrorName)                            \
  X(error_string, cuGetErrorString)                        \
  X(device_count, cuDeviceGetCount)                        \
  X(device_get, cuDeviceGet)                               \
  X(device_name, cuDeviceGetName)                          \
  X(device_attribute, cuDeviceGetAttribute)                \
  X(retain_primary_context, cuDevicePrimaryCtxRetain)      \
  X(push_context, cuCtxPushCurrent)                        \
  X(pop_context, cuCtxPopCurrent)                          \
  X(memory_info, cuMemGetInfo)                             \
  X(allocate, cuMemAlloc)                                  \
  X(free, cuMemFree)                                       \
  X(allocate_host, cuMemHostAlloc)                         \
  X(free_host, cuMemFreeHost)                              \
  X(copy_async, cuMemcpyAsync)                             \
  X(allocation_granularity, cuMemGetAllocationGranularity) \
  X(reserve_addresses, cuMemAddressReserve)                \
  X(free_addresses, cuMemAddressFree)                      \
  X(create_memory, cuMemCreate)                            \
  X(release_memory, cuMemRelease)                          \
  X(map_memory, cuMemMap)                                  \
  X(unmap_memory, cuMemUnmap)                              \
  X(set_memory_access, cuMemSetAccess)                     \
  X(load_module, cuModuleLoadData)                         \
  X(module_function, cuModuleGetFunction)                  \
  X(function_attribute, cuFuncGetAttribute)                \
  X(set_function_attribute, cuFuncSetAttribute)            \
  X(launch_kernel, cuLaunchKernelEx)                       \
  X(create_stream, cuStreamCreate)                         \
  X(destroy_stream, cuStreamDestroy)                       \
  X(synchronize_stream, cuStreamSynchronize)               \
  X(wait_for_event, cuStreamWaitEvent)                     \
  X(is_capturing, cuStreamIsCapturing)                     \
  X(begin_capture, cuStreamBeginCapture)                   \
  X(end_capture, cuStreamEndCapture)                       \
  X(create_event, cuEventCreate)                           \
  X(destroy_event, cuEventDestroy)                         \
  X(record_event, cuEventRecord)                           \
  X(synchronize_event, cuEventSynchronize)                 \
  X(elapsed_time, cuEventElapsedTime)                      \
  X(instantiate_graph, cuGraphInstantiateWithFlags)        \
  X(update_graph, cuGraphExecUpdate)                       \
  X(update_kernel_node, cuGraphExecKernelNodeSetParams)    \
  X(launch_graph, cuGraphLaunch)                           \
  X(destroy_graph, cuGraphDestroy)                         \
  X(destroy_graph_exec, cuGraphExecDestroy)                \
  X(encode_tiled_tensor_map, cuTensorMapEncodeTiled)       \
  X(encode_im2col_tensor_map, cuTensorMapEncodeIm2col)

/// The CUDA driver's functions.
struct Driver {
#define PLIANT_DECLARE(member, function) decltype(&::function) member = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PLIANT_DRIVER_FUNCTIONS(PLIANT_DECLARE)
#undef PLIANT_DECLARE
  CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                           const CUgraphEdgeData**, size_t*) = nullptr;
  CUresult (*set_capture_dependencies)(CUstream, CUgraphNode*, const CUgraphEdgeData*, size_t, unsigned) = nullptr;
  /// 13000 for CUDA 13.0.
  int version = 0;
};

/// Opens the driver on first use. Throws an Error if there is none, or no GPU.
const Driver& driver();

/// Throws an Error, "cannot `action`: the driver's reason", unless `result` is success.
void check(CUresult result, std::string_view action);

}  // namespace pliant::cuda
