#include "interop/triton/transfer.h"

#include <cstring>
#include <utility>

#include "base/fail.h"
#include "interop/triton_types.h"

namespace pliant::triton {
namespace {

DType element_type(DataType type, std::string_view input) {
  const std::string_view name = TRITONSERVER_DataTypeString(type);
  if (const std::optional<DType> known = interop::triton_type_named(name)) return *known;
  fail("'{}' is {}, which pliant does not support", input, name);
}

DataType data_type(DType type) {
  return TRITONSERVER_StringToDataType(std::string(interop::triton_type_name(type)).c_str());
}

}  // namespace

Tensors Transfer::read_inputs(TritonRequest* request) {
  Tensors inputs;
  const uint32_t count = ask(TRITONBACKEND_RequestInputCount, request);
  for (uint32_t index = 0; index < count; ++index) {
    TritonInput* input = nullptr;
    check(TRITONBACKEND_RequestInputByIndex(request, index, &input));
    inputs.insert(read_input(input));
  }
  return inputs;
}

std::pair<std::string, Tensor> Transfer::read_input(TritonInput* input) {
  const char* name = nullptr;
  DataType given_type{};
  const int64_t* sizes = nullptr;
  uint32_t rank = 0;
  uint64_t bytes = 0;
  uint32_t pieces = 0;
  check(TRITONBACKEND_InputProperties(input, &name, &given_type, &sizes, &rank, &bytes, &pieces));
  const DType type = element_type(given_type, name);
  const Shape shape(sizes, sizes + rank);
  if (bytes % size_of(type) != 0 || std::cmp_not_equal(bytes / size_of(type), element_count(shape)))
    fail("'{}' has {} bytes, which is not the size of {} {}", name, bytes, name_of(type), to_string(shape));

  std::optional<Tensor> gathered;
  uint64_t filled = 0;
  for (uint32_t piece = 0; piece < pieces; ++piece) {
    const void* buffer = nullptr;
    uint64_t length = 0;
    Place place;
    check(TRITONBACKEND_InputBuffer(input, piece, &buffer, &length, &place.memory, &place.device));
    if (length == bytes && place.memory != MemoryType::kGpu)
      return {name, Tensor(type, shape, const_cast<void*>(buffer))};
    if (length > bytes - filled) fail_internal("the pieces of '{}' hold more than its {} bytes", name, bytes);
    if (!gathered) gathered.emplace(type, shape);
    copy(static_cast<char*>(gathered->data()) + filled, buffer, length, place);
    filled += length;
  }
  if (filled != bytes) fail_internal("the pieces of '{}' hold {} of its {} bytes", name, filled, bytes);
  return {name, gathered ? *gathered : Tensor(type, shape)};
}

void Transfer::write_outputs(TritonRequest* request, const Tensors& outputs, TritonResponse* response) {
  const uint32_t count = ask(TRITONBACKEND_RequestOutputCount, request);
  for (uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(request, index, &name));
    const Tensor& tensor = outputs.at(name);
    const Shape shape = tensor.shape().empty() ? Shape{1} : tensor.shape();
    TritonOutput* output = nullptr;
    check(TRITONBACKEND_ResponseOutput(response, &output, name, data_type(tensor.type()), shape.data(),
                                       static_cast<uint32_t>(shape.size())));
    void* buffer = nullptr;
    Place place;
    check(TRITONBACKEND_OutputBuffer(output, &buffer, tensor.bytes(), &place.memory, &place.device));
    copy(buffer, tensor.data(), tensor.bytes(), place);
  }
}

void Transfer::copy(void* to, const void* from, size_t bytes, Place place) {
  if (bytes == 0) return;
  if (place.memory != MemoryType::kGpu) return void(std::memcpy(to, from, bytes));
  std::shared_ptr<Backend>& gpu = gpus_[place.device];
  if (!gpu) gpu = open_backend(fmt::format("cuda:{}", place.device));
  gpu->copy(to, from, bytes);
}

}  // namespace pliant::triton
