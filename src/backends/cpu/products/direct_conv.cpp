#include <algorithm>

#include "backends/cpu/products/conv.h"
#include "backends/cpu/products/gemm_kernel.h"

namespace pliant::cpu {
namespace {

bool is_pointwise(const ConvShape& shape) { return shape.y.is_pointwise() && shape.x.is_pointwise(); }

/// Whether a row of taps reads one stretch of memory.
bool has_adjacent_taps(const ConvShape& shape) { return shape.groups == 1 && shape.x.dilation == 1; }

GemmShape as_product(const ConvProblem& problem) {
  return {.count = problem.shape.groups,
          .rows = problem.shape.output_pixels(),
          .depth = problem.weights->depth,
          .columns = problem.weights->columns,
          .side_by_side = true,
          .copies_left = !is_pointwise(problem.shape)};
}

class DirectConv final : public GemmKernel {
 public:
  DirectConv(const ConvProblem& problem, const Machine& machine)
      : GemmKernel(as_product(problem), problem.weights, problem.epilogue, machine),
        shape_(problem.shape),
        input_(problem.input),
        group_channels_(shape_.channels / shape_.groups) {}

 private:
  /// Output pixels that lie side by side in one picture's row.
  struct Run {
    const float* picture;
    int64_t y;
    int64_t first_x;
    int64_t end_x;
  };

  Rows left(const Frame& frame, const BlockRange& block, float* room, int64_t stride) const override {
    const float* input = frame.floats(input_) + block.product * group_channels_;
    if (is_pointwise(shape_)) return {input + block.first * shape_.channels + block.first_depth, shape_.channels};

    const int64_t width = shape_.x.output;
    const int64_t inner_first = shape_.x.first_inside(0);
    const int64_t inner_end = shape_.x.end_inside(shape_.x.kernel - 1);
    for (int64_t done = 0; done < block.count;) {
      const int64_t line = (block.first + done) / width;
      const int64_t x = (block.first + done) % width;
      // A run is either clear of the left and right edges, or a single pixel.
      const bool is_inner = x >= inner_first && x < inner_end;
      const int64_t end_x = is_inner ? std::min(inner_end, x + block.count - done) : x + 1;
      const Run run{input + shape_.input_position(line / shape_.y.output, 0, 0), line % shape_.y.output, x, end_x};
      gather(run, block, is_inner && has_adjacent_taps(shape_) ? shape_.x.kernel : 1, room + done * stride, stride);
      done += end_x - x;
    }
    return {room, stride};
  }

  void look_ahead(const Frame& frame, int64_t first_row, int64_t rows, Lookahead& lookahead) const override {
    if (is_pointwise(shape_)) return;
    // The upper taps read what earlier rows of output have read already.
    const int64_t first_new_tap = std::max<int64_t>(shape_.y.kernel - shape_.y.stride, 0);
    for (int64_t done = 0; done < rows;) {
      const int64_t line = (first_row + done) / shape_.x.output;
      const int64_t x = (first_row + done) % shape_.x.output;
      const int64_t pixels = std::min(shape_.x.output - x, rows - done);
      const int64_t position = shape_.input_position(
          line / shape_.y.output, shape_.y.source(line % shape_.y.output, first_new_tap), shape_.x.source(x, 0));
      lookahead.add(frame.floats(input_) + position, shape_.y.kernel - first_new_tap,
                    pixels * shape_.x.stride * shape_.channels, shape_.input_position(0, shape_.y.dilation, 0));
      done += pixels;
    }
  }

  /// Copies the block's part of a run's patches, `taps` taps at a time.
  void gather(const Run& run, const BlockRange& block, int64_t taps, float* to, int64_t stride) const {
    const int64_t pixels = run.end_x - run.first_x;
    const int64_t stretch = taps * group_channels_;
    int64_t skipped = block.first_depth % stretch;
    const int64_t first_tap = block.first_depth / stretch * taps;
    int64_t tap_y = first_tap / shape_.x.kernel;
    int64_t tap_x = first_tap % shape_.x.kernel;
    for (int64_t k = 0; k < block.depth; skipped = 0) {
      const int64_t length = std::min(stretch - skipped, block.depth - k);
      const int64_t y = shape_.y.source(run.y, tap_y);
      const int64_t x = shape_.x.source(run.first_x, tap_x);
      if (shape_.y.is_inside(y) && shape_.x.is_inside(x)) {
        copy_rows(run.picture + shape_.input_position(0, y, x) + skipped, shape_.x.stride * shape_.channels, to + k,
                  stride, pixels, length);
      } else {
        for (int64_t pixel = 0; pixel < pixels; ++pixel) std::fill_n(to + pixel * stride + k, length, 0.0F);
      }
      k += length;
      tap_x += taps;
      if (tap_x == shape_.x.kernel) {
        tap_x = 0;
        ++tap_y;
      }
    }
  }

  ConvShape shape_;
  BufferId input_;
  int64_t group_channels_;
};

}  // namespace

std::unique_ptr<Kernel> make_direct_conv(const ConvProblem& problem, const Machine& machine) {
  return std::make_unique<DirectConv>(problem, machine);
}

}  // namespace pliant::cpu
