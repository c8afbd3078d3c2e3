#include "serve/batching/rows.h"

#include <cstring>

#include "base/fail.h"
#include "base/memory.h"

namespace pliant::serve {
namespace {

size_t count_before(const Shape& shape, size_t axis) {
  return static_cast<size_t>(element_count({shape.begin(), shape.begin() + static_cast<ptrdiff_t>(axis)}));
}

}  // namespace

Tensors RowJoiner::join(std::span<const Tensors* const> requests, const BatchAxes& axes) {
  Tensors joined = *requests.front();
  for (const auto& [name, axis] : axes) {
    Tensor& whole = joined.at(name);
    Shape shape = whole.shape();
    shape[axis] = 0;
    for (const Tensors* request : requests) shape[axis] += request->at(name).shape()[axis];

    const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(whole.type());
    Buffer& buffer = buffers_[name];
    if (buffer.bytes < bytes || buffer.memory.use_count() != 1) buffer = {allocate_host(bytes), bytes};
    auto* to = static_cast<char*>(buffer.memory.get());
    const size_t blocks = count_before(shape, axis);
    for (size_t block = 0; block < blocks; ++block) {
      for (const Tensors* request : requests) {
        const Tensor& part = request->at(name);
        const size_t length = part.bytes() / blocks;
        std::memcpy(to, static_cast<const char*>(part.data()) + block * length, length);
        to += length;
      }
    }
    whole = Tensor(whole.type(), std::move(shape), buffer.memory.get(), buffer.memory);
  }
  return joined;
}

Tensor take_rows(const Tensor& tensor, size_t axis, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  if (axis >= shape.size() || first + count > shape[axis]) {
    fail_internal("a batch gave {}, which has no row {} along axis {}", to_string(shape), first + count - 1, axis);
  }
  const auto rows = static_cast<size_t>(std::exchange(shape[axis], count));
  if (tensor.count() == 0) return {tensor.type(), shape};
  const size_t blocks = count_before(shape, axis);
  const size_t row_bytes = tensor.bytes() / blocks / rows;
  char* from = static_cast<char*>(tensor.data()) + static_cast<size_t>(first) * row_bytes;
  if (blocks == 1) return {tensor.type(), shape, from, std::make_shared<const Tensor>(tensor)};

  Tensor part(tensor.type(), shape);
  const size_t length = static_cast<size_t>(count) * row_bytes;
  for (size_t block = 0; block < blocks; ++block)
    std::memcpy(static_cast<char*>(part.data()) + block * length, from + block * rows * row_bytes, length);
  return part;
}

}  // namespace pliant::serve
