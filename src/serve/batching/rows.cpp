#include "serve/batching/rows.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.h"
#include "base/parallel.h"

namespace pliant::serve {
namespace {

// One core copies a batch of pictures more slowly than a GPU runs it.
constexpr size_t kLeastBytesForAThread = size_t{2} << 20;
constexpr size_t kMostCopyingThreads = 4;

size_t count_before(const Shape& shape, size_t axis) {
  return static_cast<size_t>(element_count({shape.begin(), shape.begin() + static_cast<ptrdiff_t>(axis)}));
}

/// Cuts each part into `blocks`, and lays out the first block of every part, then the second, and so on.
void interleave(std::span<const Tensor* const> parts, size_t blocks, size_t bytes, char* whole) {
  if (bytes == 0) return;
  const size_t threads = std::clamp<size_t>(bytes / kLeastBytesForAThread, 1, kMostCopyingThreads);
  run_in_parallel(threads, [&](size_t thread) {
    char* to = whole;
    for (size_t i = 0; i < parts.size(); ++i) {
      const size_t length = parts[i]->bytes() / blocks;
      const auto* from = static_cast<const char*>(parts[i]->data());
      for (size_t block = 0; block < blocks && i % threads == thread; ++block)
        std::memcpy(to + block * (bytes / blocks), from + block * length, length);
      to += length;
    }
  });
}

}  // namespace

Tensors RowJoiner::join(std::span<const Tensors* const> requests, const BatchAxes& axes) {
  Tensors joined = *requests.front();
  for (const auto& [name, axis] : axes) {
    Tensor& whole = joined.at(name);
    Shape shape = whole.shape();
    shape[axis] = 0;
    std::vector<const Tensor*> parts;
    for (const Tensors* request : requests) shape[axis] += parts.emplace_back(&request->at(name))->shape()[axis];

    const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(whole.type());
    Buffer& buffer = buffers_[name];
    if (buffer.bytes < bytes || buffer.memory.use_count() != 1) {
      buffer = {};
      buffer = {allocate_(std::bit_ceil(bytes)), std::bit_ceil(bytes)};
    }
    interleave(parts, count_before(shape, axis), bytes, static_cast<char*>(buffer.memory.get()));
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
