#include "backends/cuda/device/arena.h"

#include "base/rounding.h"

namespace pliant::cuda {
namespace {

constexpr std::string_view kPurpose = "the tensors of a run at this shape";

}  // namespace

Arena::Arena(const Device& device) : device_(device) {
  if (device.attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) return;
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties_.location.id = device.index();
  check(driver().allocation_granularity(&page_, &properties_, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
        "read the page size");
  const size_t range = round_up(device.total_bytes(), page_);
  CUdeviceptr start = 0;
  if (driver().reserve_addresses(&start, range, 0, 0, 0) != CUDA_SUCCESS) return;
  range_ = range;
  data_ = reinterpret_cast<char*>(start);
}

Arena::~Arena() {
  if (range_ == 0) return;
  CUdeviceptr start = device_pointer(data_);
  for (const size_t piece : pieces_) {
    driver().unmap_memory(start, piece);
    start += piece;
  }
  driver().free_addresses(device_pointer(data_), range_);
}

void Arena::reserve(size_t bytes) {
  if (bytes <= size_) return;
  if (range_ > 0) {
    if (bytes > range_) device_.check_allocation(CUDA_ERROR_OUT_OF_MEMORY, bytes, kPurpose);
    map_more(round_up(bytes, page_) - size_);
    return;
  }
  // Freeing waits for the work in flight.
  plain_.reset();
  size_ = 0;
  plain_ = device_.allocate(bytes, kPurpose);
  data_ = static_cast<char*>(plain_.get());
  size_ = bytes;
}

void Arena::map_more(size_t bytes) {
  const Driver& api = driver();
  const CUdeviceptr end = device_pointer(data_ + size_);
  CUmemGenericAllocationHandle memory = 0;
  device_.check_allocation(api.create_memory(&memory, bytes, &properties_, 0), bytes, kPurpose);
  CUresult result = api.map_memory(end, bytes, 0, memory, 0);
  api.release_memory(memory);  // the mapping keeps it
  device_.check_allocation(result, bytes, kPurpose);
  const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  result = api.set_memory_access(end, bytes, &access, 1);
  if (result != CUDA_SUCCESS) api.unmap_memory(end, bytes);
  device_.check_allocation(result, bytes, kPurpose);
  pieces_.push_back(bytes);
  size_ += bytes;
}

}  // namespace pliant::cuda
