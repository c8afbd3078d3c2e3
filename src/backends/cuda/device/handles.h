#pragma once

#include <memory>
#include <type_traits>

#include "backends/cuda/device/driver.h"

// Owners of the driver's objects. They are made and destroyed inside a Device::Scope.
namespace pliant::cuda {

template <auto kDestroy>
struct Destroy {
  template <typename Handle>
  void operator()(Handle handle) const {
    (driver().*kDestroy)(handle);
  }
};

using Stream = std::unique_ptr<CUstream_st, Destroy<&Driver::destroy_stream>>;
using Event = std::unique_ptr<CUevent_st, Destroy<&Driver::destroy_event>>;
using GraphTemplate = std::unique_ptr<CUgraph_st, Destroy<&Driver::destroy_graph>>;
using GraphInstance = std::unique_ptr<CUgraphExec_st, Destroy<&Driver::destroy_graph_exec>>;

inline Stream make_stream(unsigned flags) {
  CUstream stream = nullptr;
  check(driver().create_stream(&stream, flags), "make a stream");
  return Stream(stream);
}

inline Event record_event(CUstream stream) {
  CUevent handle = nullptr;
  check(driver().create_event(&handle, CU_EVENT_DEFAULT), "make an event");
  Event event(handle);
  check(driver().record_event(handle, stream), "record an event");
  return event;
}

}  // namespace pliant::cuda
