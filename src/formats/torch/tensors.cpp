#include "formats/torch/tensors.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/fail.h"

namespace pliant::torch {
namespace {

using pickle::Object;

constexpr size_t kMostAxes = 32;
/// A stride of 0 lets a few stored bytes stand for a tensor of any size.
constexpr int64_t kMostRepeatedElements = int64_t{1} << 24;

struct ElementType {
  std::string_view storage;
  std::string_view dtype;
  size_t bytes;
  std::optional<DType> type;
};

constexpr ElementType kElementTypes[] = {
    {"FloatStorage", "float32", 4, DType::kF32},
    {"HalfStorage", "float16", 2, DType::kF16},
    {"BFloat16Storage", "bfloat16", 2, DType::kBF16},
    {"DoubleStorage", "float64", 8, DType::kF64},
    {"LongStorage", "int64", 8, DType::kI64},
    {"IntStorage", "int32", 4, DType::kI32},
    {"ShortStorage", "int16", 2, DType::kI16},
    {"CharStorage", "int8", 1, DType::kI8},
    {"ByteStorage", "uint8", 1, DType::kU8},
    {"BoolStorage", "bool", 1, DType::kBool},
    {"UntypedStorage", "uint8", 1, DType::kU8},
    {"UInt16Storage", "uint16", 2, DType::kU16},
    {"UInt32Storage", "uint32", 4, DType::kU32},
    {"UInt64Storage", "uint64", 8, DType::kU64},
    {"ComplexFloatStorage", "complex64", 8, std::nullopt},
    {"ComplexDoubleStorage", "complex128", 16, std::nullopt},
    {"QInt8Storage", "qint8", 1, std::nullopt},
    {"QUInt8Storage", "quint8", 1, std::nullopt},
    {"QInt32Storage", "qint32", 4, std::nullopt},
};

const ElementType& element_type(const Object& name) {
  for (const ElementType& known : kElementTypes) {
    if (known.storage == name.text || known.dtype == name.text) return known;
  }
  fail("its element type {:.40} is not supported", name.text);
}

/// A tensor's elements within a storage.
struct Layout {
  int64_t offset;
  Shape shape;
  Shape strides;

  bool is_dense() const {
    int64_t step = 1;
    for (size_t axis = shape.size(); axis-- > 0; step *= shape[axis]) {
      if (shape[axis] > 1 && strides[axis] != step) return false;
    }
    return true;
  }

  bool fits(int64_t stored) const {
    int64_t last = offset;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t reach = 0;
      if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach)) return false;
      if (__builtin_add_overflow(last, reach, &last)) return false;
    }
    return last < stored;
  }
};

int64_t size_from(const Object& number) {
  if (number.as_integer() < 0) fail("it has a negative size, stride or offset");
  return number.integer;
}

Shape sizes_from(const Object& list) {
  if (list.items.size() > kMostAxes) fail("it has more than {} axes", kMostAxes);
  Shape sizes;
  for (const Object* item : list.items) sizes.push_back(size_from(*item));
  return sizes;
}

Tensor dense_copy(DType type, const Layout& layout, const char* first) {
  Tensor tensor(type, layout.shape);
  const size_t bytes = size_of(type);
  Shape index(layout.shape.size());
  int64_t at = 0;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    std::memcpy(static_cast<char*>(tensor.data()) + i * bytes, first + at * bytes, bytes);
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < layout.shape[axis]) {
        at += layout.strides[axis];
        break;
      }
      at -= (layout.shape[axis] - 1) * layout.strides[axis];
      index[axis] = 0;
    }
  }
  return tensor;
}

/// `arguments` are a storage, an offset, a shape and strides. A storage is ("storage", class, key, device, count), and
/// in the legacy format also the (key, offset, count) of a part of it.
Tensor from_storage(const Object& arguments, const Object* dtype, const StorageFinder& find_storage,
                    Allowance& copies) {
  if (arguments.item(0).kind != Object::kReference) fail("it has no storage");
  const Object& storage = *arguments.item(0).arguments;
  const ElementType& element = element_type(dtype != nullptr ? *dtype : storage.item(1));
  if (!element.type) fail("its element type {} is not supported", element.dtype);
  const Layout layout{size_from(arguments.item(1)), sizes_from(arguments.item(2)), sizes_from(arguments.item(3))};
  if (layout.shape.size() != layout.strides.size()) fail("its shape and its strides differ in length");
  const int64_t count = element_count(layout.shape);
  if (count == 0) return {*element.type, layout.shape};

  auto [bytes, owner] = find_storage(storage.item(2).as_text());
  if (storage.items.size() > 5 && storage.item(5).kind == Object::kSequence) {
    bytes.remove_prefix(std::min<size_t>(size_from(storage.item(5).item(1)), bytes.size() / element.bytes) *
                        element.bytes);
  }
  const auto stored = static_cast<int64_t>(bytes.size() / element.bytes);
  if (!layout.fits(stored) || count > std::max(stored, kMostRepeatedElements)) {
    fail("its shape {} does not fit the {} elements that are stored", to_string(layout.shape), stored);
  }
  const char* first = &bytes[layout.offset * element.bytes];
  if (layout.is_dense()) return {*element.type, layout.shape, const_cast<char*>(first), std::move(owner)};
  copies.spend(count * element.bytes);
  return dense_copy(*element.type, layout, first);
}

}  // namespace

bool is_tensor(const Object& object) {
  return object.kind == Object::kCall && object.callee->module.starts_with("torch") &&
         object.callee->text.starts_with("_rebuild_");
}

Tensor rebuild_tensor(const Object& object, const StorageFinder& find_storage, Allowance& copies) {
  const Object* callee = object.callee;
  const Object* arguments = object.arguments;
  if (callee->text.starts_with("_rebuild_parameter") && is_tensor(arguments->item(0))) {
    callee = arguments->item(0).callee;
    arguments = arguments->item(0).arguments;
  }
  if (callee->text.starts_with("_rebuild_from_type")) {  // a subclass, or a tensor with attributes
    callee = &arguments->item(0);
    arguments = &arguments->item(2);
  }
  const std::string_view function = callee->text;
  if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2")
    return from_storage(*arguments, nullptr, find_storage, copies);
  if (function == "_rebuild_tensor_v3") return from_storage(*arguments, &arguments->item(6), find_storage, copies);
  if (function == "_rebuild_qtensor") fail("it is quantised, which is not supported");
  if (function == "_rebuild_sparse_tensor") fail("it is sparse; save it after to_dense()");
  if (function == "_rebuild_meta_tensor_no_storage") fail("it was saved from the 'meta' device, and has no values");
  fail("it is not a plain tensor ({:.60})", function);
}

size_t element_bytes(const Object& storage_class) { return element_type(storage_class).bytes; }

}  // namespace pliant::torch
