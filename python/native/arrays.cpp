#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/fail.h"

namespace pliant::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr DType kTypes[] = {DType::kF32, DType::kF16, DType::kI64, DType::kU8,  DType::kBool, DType::kI32, DType::kBF16,
                            DType::kF64, DType::kI8,  DType::kU16, DType::kI16, DType::kU32,  DType::kU64};

Code code_of(DType type) {
  if (type == DType::kBool) return Code::Bool;
  if (type == DType::kBF16) return Code::Bfloat;
  if (is_float(type)) return Code::Float;
  return name_of(type).starts_with('u') ? Code::UInt : Code::Int;
}

nb::dlpack::dtype dlpack_type(DType type) {
  return {static_cast<uint8_t>(code_of(type)), static_cast<uint8_t>(8 * size_of(type)), 1};
}

DType type_named(const std::string& name) {
  const auto* found = std::ranges::find(kTypes, name, name_of);
  if (found == std::end(kTypes)) fail("pliant has no element type '{}'", name);
  return *found;
}

Location location_of(int device_type, int index, const std::string& name) {
  if (device_type == nb::device::cpu::value || device_type == nb::device::cuda_host::value) return {};
  if (device_type == nb::device::cuda::value || device_type == nb::device::cuda_managed::value)
    return {Location::kCuda, index};
  fail("'{}' is on a device that is neither the CPU nor a CUDA GPU (DLPack's type {})", name, device_type);
}

bool is_dense(const Shape& shape, const int64_t* strides) {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

/// Returns the end of what it wrote.
template <int64_t kBytes>
char* gather(char* to, const char* from, std::span<const int64_t> shape, const int64_t* strides) {
  for (int64_t i = 0; i < shape[0]; ++i, from += strides[0] * kBytes) {
    if (shape.size() > 1) {
      to = gather<kBytes>(to, from, shape.subspan(1), strides + 1);
    } else {
      std::memcpy(to, from, kBytes);
      to += kBytes;
    }
  }
  return to;
}

Tensor dense_copy(const Tensor& strided, const int64_t* strides) {
  const Tensor dense(strided.type(), strided.shape());
  const size_t bytes = size_of(dense.type());
  const auto copy = bytes == 1 ? gather<1> : bytes == 2 ? gather<2> : bytes == 4 ? gather<4> : gather<8>;
  run_without_gil([&] {
    copy(static_cast<char*>(dense.data()), static_cast<const char*>(strided.data()), dense.shape(), strides);
  });
  return dense;
}

template <typename Array>
Tensor imported(nb::handle object, Access access, const std::string& name) {
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(object, *array, false))
    fail("'{}' is not a {}tensor that DLPack can describe", name, access == Access::kWrite ? "writable " : "");
  const auto* type = std::ranges::find(kTypes, array->dtype(), dlpack_type);
  if (type == std::end(kTypes)) {
    fail("'{}' has an element type that pliant lacks (DLPack's code {}, of {} bits)", name, array->dtype().code,
         array->dtype().bits);
  }
  Tensor tensor(*type, Shape(array->shape_ptr(), array->shape_ptr() + array->ndim()),
                const_cast<void*>(static_cast<const void*>(array->data())), array,
                location_of(array->device_type(), array->device_id(), name));
  if (tensor.count() == 0 || is_dense(tensor.shape(), array->stride_ptr())) return tensor;
  if (access == Access::kWrite) fail("the output '{}' must be contiguous", name);
  if (tensor.location().kind != Location::kHost)
    fail("'{}' is on the GPU, where it must be contiguous: in CuPy, call ascontiguousarray", name);
  return dense_copy(tensor, array->stride_ptr());
}

template <typename Framework>
nb::object exported(Tensor tensor, DType type) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const Location location = tensor.location();
  void* data = tensor.data();
  auto kept = std::make_unique<Tensor>(std::move(tensor));
  const nb::capsule owner(kept.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the capsule has it
  const int device = location.kind == Location::kHost ? nb::device::cpu::value : nb::device::cuda::value;
  return nb::ndarray<Framework>(data, shape.size(), shape.data(), owner, nullptr, dlpack_type(type), device,
                                location.index)
      .cast();
}

}  // namespace

Tensor tensor_of(nb::handle object, Access access, const std::string& name) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
  return access == Access::kRead ? imported<nb::ndarray<nb::ro>>(object, access, name)
                                 : imported<nb::ndarray<>>(object, access, name);
}

nb::object object_of(Tensor tensor) {
  const DType type = tensor.type();
  if (tensor.location().kind != Location::kHost || type == DType::kBF16) return nb::cast(std::move(tensor));
  return exported<nb::numpy>(std::move(tensor), type);
}

void bind_arrays(nb::module_& module) {
  nb::class_<Tensor>(module, "Array")
      .def_prop_ro("shape", [](const Tensor& tensor) { return tensor.shape(); })
      .def_prop_ro("dtype", [](const Tensor& tensor) { return text(name_of(tensor.type())); })
      .def_prop_ro("address", [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); })
      .def_prop_ro("gpu",
                   [](const Tensor& tensor) -> std::optional<int> {
                     if (tensor.location().kind == Location::kHost) return std::nullopt;
                     return tensor.location().index;
                   })
      .def("dlpack", [](const Tensor& tensor) { return exported<nb::array_api>(tensor, tensor.type()); })
      .def("numpy", [](const Tensor& tensor) {
        if (tensor.location().kind != Location::kHost) fail("NumPy cannot hold a tensor that is on a GPU");
        return exported<nb::numpy>(tensor, tensor.type() == DType::kBF16 ? DType::kU16 : tensor.type());
      });

  module.def(
      "array_at",
      [](uintptr_t address, const std::string& type, Shape shape, std::optional<int> gpu) {
        const Location location = gpu ? Location{Location::kCuda, *gpu} : Location{};
        return Tensor(type_named(type), std::move(shape), reinterpret_cast<void*>(address), nullptr, location);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("bfloat16_array", [](nb::handle bits, bool writable, const std::string& name) {
    const auto source =
        std::make_shared<const Tensor>(tensor_of(bits, writable ? Access::kWrite : Access::kRead, name));
    if (source->type() != DType::kU16) fail("the bits of '{}' must be given as uint16", name);
    return Tensor(DType::kBF16, source->shape(), source->data(), source, source->location());
  });
}

}  // namespace pliant::python
