#pragma once

#include <vector>

#include "backends/cpu/kernel.h"
#include "backends/cpu/sizes.h"
#include "plan/plan.h"

namespace pliant::cpu {

/// A float32 view of shape [batch..., rows, columns] at concrete sizes.
class Matrices {
 public:
  Matrices(const View& view, Sizes& sizes)
      : buffer_(view.buffer),
        offset_(sizes.value(view.offset)),
        shape_(sizes.values(view.shape)),
        strides_(sizes.values(view.strides)) {}

  int64_t count() const { return element_count({shape_.begin(), shape_.end() - 2}); }
  int64_t rows() const { return shape_[shape_.size() - 2]; }
  int64_t columns() const { return shape_.back(); }
  int64_t row_stride() const { return strides_[shape_.size() - 2]; }
  int64_t column_stride() const { return strides_.back(); }

  /// An element of the matrix whose row-major number among the batch axes is `number`.
  float* at(const Frame& frame, int64_t number, int64_t row = 0, int64_t column = 0) const {
    int64_t position = offset_ + row * row_stride() + column * column_stride();
    for (size_t axis = shape_.size() - 2; axis-- > 0; number /= shape_[axis])
      position += number % shape_[axis] * strides_[axis];
    return frame.floats(buffer_) + position;
  }

 private:
  BufferId buffer_;
  int64_t offset_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
};

}  // namespace pliant::cpu
