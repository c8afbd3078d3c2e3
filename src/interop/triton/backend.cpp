// The library's entry points.

#include "base/fail.h"
#include "interop/engine_settings.h"
#include "interop/triton/instance.h"
#include "pliant/plugin.h"

namespace pliant::triton {
namespace {

LoadedModel* state_of(TritonModel* model) { return static_cast<LoadedModel*>(ask(TRITONBACKEND_ModelState, model)); }

Instance* state_of(TritonInstance* instance) {
  return static_cast<Instance*>(ask(TRITONBACKEND_ModelInstanceState, instance));
}

void start_backend(TritonBackend* backend) {
  uint32_t major = 0;
  uint32_t minor = 0;
  check(TRITONBACKEND_ApiVersion(&major, &minor));
  if (major != kApiMajor) fail("pliant knows Triton's backend API {}, and this one is {}.{}", kApiMajor, major, minor);
  for (const std::string& library : interop::comma_list(backend_settings(backend)["plugins"])) load_plugin(library);
}

/// Triton keeps it until the matching Finalize.
template <typename Handle, typename State>
void hand_over(TritonError* (*set_state)(Handle*, void*), Handle* handle, std::unique_ptr<State> state) {
  check(set_state(handle, state.get()));
  std::ignore = state.release();
}

}  // namespace

extern "C" {

TritonError* TRITONBACKEND_Initialize(TritonBackend* backend) {
  return guarded([&] { start_backend(backend); }).release();
}

TritonError* TRITONBACKEND_ModelInitialize(TritonModel* model) {
  const auto load = [&] { hand_over(TRITONBACKEND_ModelSetState, model, std::make_unique<LoadedModel>(model)); };
  return guarded(load).release();
}

TritonError* TRITONBACKEND_ModelFinalize(TritonModel* model) {
  return guarded([&] { delete state_of(model); }).release();
}

TritonError* TRITONBACKEND_ModelInstanceInitialize(TritonInstance* instance) {
  const auto start = [&] {
    LoadedModel& model = *state_of(ask(TRITONBACKEND_ModelInstanceModel, instance));
    hand_over(TRITONBACKEND_ModelInstanceSetState, instance, std::make_unique<Instance>(instance, model));
  };
  return guarded(start).release();
}

TritonError* TRITONBACKEND_ModelInstanceFinalize(TritonInstance* instance) {
  return guarded([&] { delete state_of(instance); }).release();
}

TritonError* TRITONBACKEND_ModelInstanceExecute(TritonInstance* instance, TritonRequest** requests, uint32_t count) {
  return guarded([&] { state_of(instance)->execute({requests, count}); }).release();
}

}  // extern "C"

}  // namespace pliant::triton
