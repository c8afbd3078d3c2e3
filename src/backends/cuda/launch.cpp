#include "backends/cuda/launch.h"

namespace pliant::cuda {

char* Addresses::operator()(Pointer pointer) const {
  const auto id = static_cast<size_t>(pointer.id);
  switch (pointer.kind) {
    case Pointer::kNull: return nullptr;
    case Pointer::kBuffer: return buffers[id] + pointer.offset;
    case Pointer::kConstant: return constants[id].data + pointer.offset;
    case Pointer::kWorkspace: return workspace + pointer.offset;
    case Pointer::kFault: return fault;
  }
  return nullptr;
}

}  // namespace pliant::cuda
