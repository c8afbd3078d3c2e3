#include <algorithm>

#include "backends/cpu/products/conv.h"
#include "backends/cpu/products/epilogue.h"
#include "backends/cpu/products/winograd_blocking.h"
#include "backends/cpu/simd/winograd.h"
#include "backends/cpu/threads.h"

// Kernels are transformed during each run, not stored: four times the weights would cost more to fetch from memory than
// to compute in the cache, and so every shape can choose between this and the direct way with one packing.
namespace pliant::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
/// Patches whose outputs go through the epilogue together.
constexpr int64_t kPatchesAtOnce = 3;

/// A task transforms so many channels at a time that each of a row's six points fills this part of the cache.
constexpr int64_t kCacheShareOfAPoint = 32;
/// Winograd runs further from the multipliers' limit than the direct way, so it must promise a clear gain.
constexpr double kMostRelativeCost = 0.85;

/// An odd number of cache lines, so that the points do not fall in the same sets of the cache.
int64_t spread(int64_t floats) { return (divide_up(floats, 16) | 1) * 16; }

class WinogradConv final : public Kernel {
 public:
  WinogradConv(const ConvProblem& problem, const WinogradBlocking& blocking, const Machine& machine)
      : shape_(problem.shape),
        input_(problem.input),
        weights_(problem.weights),
        blocking_(blocking),
        stride_(shape_.x.stride),
        side_(patch_side(stride_)),
        across_(divide_up(shape_.x.output, kOutputSide)),
        down_(divide_up(shape_.y.output, kOutputSide)),
        panel_(weights_->panel_width),
        channels_(Partition::of(shape_.channels, blocking.shares_kernels
                                                     ? shape_.channels
                                                     : machine.cache_floats / kCacheShareOfAPoint / panel_)),
        patch_stride_(round_up(shape_.channels, 16)),
        patch_point_stride_(
            spread(patch_stride_ * (blocking.shares_patches() ? blocking.patches.total : blocking.patches.largest()))),
        kernel_point_stride_(spread(channels_.largest() * panel_)),
        product_point_stride_(spread(blocking.patches.largest() * panel_)),
        zeros_(static_cast<size_t>(shape_.channels)),
        epilogue_(problem.epilogue, panel_, local_) {
    patch_points_ = (blocking.shares_patches() ? shared_ : local_).add<float>(side_ * side_ * patch_point_stride_);
    kernel_points_ = blocking.shares_kernels
                         ? shared_.add<float>(divide_up(shape_.outputs, panel_) * kKernelPoints * kernel_point_stride_)
                         : local_.add<float>(kKernelSide * kernel_point_stride_);
    products_ = local_.add<float>(side_ * side_ * product_point_stride_);
    results_ = local_.add<float>(kPatchesAtOnce * kOutputSide * kOutputSide * panel_);
  }

  void run(const Frame& frame) const override {
    if (blocking_.shares_kernels) {
      parallel_for(frame, divide_up(shape_.outputs, panel_) * kKernelSide, [&](int64_t task, std::byte* /*scratch*/) {
        const int64_t output = task / kKernelSide * panel_;
        const auto row = static_cast<int>(task % kKernelSide);
        make_kernel_points(output, 0, row, shared_kernel_points(frame, output, row));
      });
    }
    if (blocking_.shares_patches()) {
      parallel_for(frame, blocking_.patches.total, [&](int64_t patch, std::byte* /*scratch*/) {
        make_patch_points(frame, patch, place_in<float>(frame.shared, patch_points_) + patch * patch_stride_);
      });
    }
    parallel_for(frame, blocking_.patches.parts * blocking_.outputs.parts, [&](int64_t task, std::byte* scratch) {
      run_block(frame, task / blocking_.outputs.parts, task % blocking_.outputs.parts, scratch);
    });
  }

 private:
  /// A patch's first output pixel.
  struct Corner {
    int64_t picture;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t patch) const {
    return {patch / across_ / down_, patch / across_ % down_ * kOutputSide, patch % across_ * kOutputSide};
  }

  void make_patch_points(const Frame& frame, int64_t patch, float* to) const {
    const Corner corner = corner_of(patch);
    const int64_t top = shape_.y.source(corner.y, 0);
    const int64_t left = shape_.x.source(corner.x, 0);
    PatchPixels pixels;
    for (int row = 0; row < side_; ++row) {
      const float* line = frame.floats(input_) + shape_.input_position(corner.picture, top + row, left);
      for (int column = 0; column < side_; ++column) {
        const bool is_inside = shape_.y.is_inside(top + row) && shape_.x.is_inside(left + column);
        pixels[row * side_ + column] = is_inside ? line + column * shape_.channels : zeros_.data();
      }
    }
    transform_patch(stride_, pixels, shape_.channels, to, patch_point_stride_);
  }

  void make_kernel_points(int64_t output, int64_t channel_part, int row, float* to) const {
    const int64_t width = weights_->width_at(output);
    transform_kernels(stride_, weights_->at(0, output, channels_.begin(channel_part)), shape_.channels * width,
                      channels_.size(channel_part) * width, row, to, kernel_point_stride_);
  }

  float* shared_kernel_points(const Frame& frame, int64_t output, int row) const {
    return place_in<float>(frame.shared, kernel_points_) +
           (output / panel_ * kKernelPoints + row * kKernelSide) * kernel_point_stride_;
  }

  /// Part of one tap of the weights that are transformed after these. The nine are spread over all the points.
  Upcoming upcoming_taps(int64_t output, int64_t channel_part, int point) const {
    const int points_a_tap = side_ * side_ / 9;
    if (++channel_part == channels_.parts) {
      channel_part = 0;
      output = output + panel_ < shape_.outputs ? output + panel_ : 0;
    }
    const int64_t share = channels_.size(channel_part) * weights_->width_at(output) / points_a_tap;
    return {weights_->at(0, output, point / points_a_tap * shape_.channels + channels_.begin(channel_part)) +
                point % points_a_tap * share,
            share * kFloatBytes};
  }

  /// Calls action(first corner, pixels across) for each row of patches that a block touches.
  template <typename Action>
  void for_each_strip(int64_t patch_part, const Action& action) const {
    const int64_t end = blocking_.patches.begin(patch_part + 1);
    for (int64_t patch = blocking_.patches.begin(patch_part), count = 0; patch < end; patch += count) {
      count = std::min(across_ - patch % across_, end - patch);
      action(corner_of(patch), count * kOutputSide);
    }
  }

  /// What follows a panel's products: its outputs and residuals. After the last panel come the next block's pixels.
  void look_ahead(const Frame& frame, int64_t patch_part, int64_t output, Lookahead& lookahead) const {
    const Finish finish = epilogue_.as_finish(frame).value_or(Finish());
    for_each_strip(patch_part, [&](const Corner& corner, int64_t pixels) {
      const bool is_whole = pixels >= shape_.x.output;
      const int64_t rows = std::min<int64_t>(kOutputSide, shape_.y.output - corner.y);
      finish.for_each_full_plane([&](const Plane& plane) {
        for (int64_t y = 0; y < (is_whole ? 1 : rows); ++y) {
          const int64_t first = (corner.picture * shape_.y.output + corner.y + y) * shape_.x.output + corner.x;
          lookahead.add(plane.at(first, output), is_whole ? rows * shape_.x.output : pixels, weights_->width_at(output),
                        plane.stride);
        }
      });
    });
    if (!blocking_.shares_patches() && output + panel_ >= shape_.outputs && patch_part + 1 < blocking_.patches.parts) {
      for_each_strip(patch_part + 1, [&](const Corner& corner, int64_t pixels) {
        // A patch's first rows were the last of the patch above.
        const int64_t position =
            shape_.input_position(corner.picture, shape_.y.source(corner.y, 3 - stride_), shape_.x.source(corner.x, 0));
        lookahead.add(frame.floats(input_) + position, kOutputSide * stride_, (pixels * stride_ + 2) * shape_.channels,
                      shape_.input_position(0, 1, 0));
      });
    }
    lookahead.spread_over(channels_.parts * side_ * side_ * divide_up(blocking_.patches.size(patch_part), kTileRows));
  }

  void run_block(const Frame& frame, int64_t patch_part, int64_t output_part, std::byte* scratch) const {
    const int64_t first = blocking_.patches.begin(patch_part);
    const int64_t count = blocking_.patches.size(patch_part);
    float* patch_points = place_in<float>(scratch, patch_points_);
    if (blocking_.shares_patches()) {
      patch_points = place_in<float>(frame.shared, patch_points_) + first * patch_stride_;
    } else {
      for (int64_t k = 0; k < count; ++k) make_patch_points(frame, first + k, patch_points + k * patch_stride_);
    }
    for (int64_t output = blocking_.outputs.begin(output_part); output < blocking_.outputs.begin(output_part + 1);
         output += panel_) {
      Lookahead lookahead;
      look_ahead(frame, patch_part, output, lookahead);
      multiply_points(frame, patch_points, count, output, lookahead, scratch);
      for (int64_t k = 0; k < count; k += kPatchesAtOnce)
        finish(frame, first, k, std::min(k + kPatchesAtOnce, count), output, scratch);
    }
  }

  void multiply_points(const Frame& frame, const float* patch_points, int64_t patches, int64_t output,
                       Lookahead& lookahead, std::byte* scratch) const {
    const int64_t width = weights_->width_at(output);
    for (int64_t part = 0; part < channels_.parts; ++part) {
      for (int row = 0; row < side_; ++row) {
        float* kernel_row = blocking_.shares_kernels ? shared_kernel_points(frame, output, kernel_index(row))
                                                     : place_in<float>(scratch, kernel_points_);
        if (!blocking_.shares_kernels && row < kKernelSide) make_kernel_points(output, part, row, kernel_row);
        for (int column = 0; column < side_; ++column) {
          const int point = row * side_ + column;
          const float* kernels = kernel_row + kernel_index(column) * kernel_point_stride_;
          multiply({.rows = patches,
                    .depth = channels_.size(part),
                    .width = width,
                    .a = patch_points + point * patch_point_stride_ + channels_.begin(part),
                    .a_stride = patch_stride_,
                    .b = kernels,
                    .c = place_in<float>(scratch, products_) + point * product_point_stride_,
                    .c_stride = width,
                    .accumulate = part > 0,
                    .upcoming = blocking_.shares_kernels
                                    ? Upcoming{kernels + kernel_point_stride_, shape_.channels * width * kFloatBytes}
                                    : upcoming_taps(output, part, point),
                    .lookahead = &lookahead});
        }
      }
    }
  }

  /// Turns the products of the block's patches from `begin` to `end` into pixels, and stores them.
  void finish(const Frame& frame, int64_t first_patch, int64_t begin, int64_t end, int64_t output,
              std::byte* scratch) const {
    const int64_t width = weights_->width_at(output);
    auto* results = place_in<float>(scratch, results_);
    std::array<int64_t, kPatchesAtOnce * kOutputSide * kOutputSide> pixels;
    int64_t count = 0;
    for (int64_t k = begin; k < end; ++k) {
      const Corner corner = corner_of(first_patch + k);
      const int64_t rows = std::min<int64_t>(kOutputSide, shape_.y.output - corner.y);
      const int64_t columns = std::min<int64_t>(kOutputSide, shape_.x.output - corner.x);
      transform_products(stride_, place_in<float>(scratch, products_) + k * width, product_point_stride_, width, rows,
                         columns, results + count * width);
      for (int64_t y = corner.y; y < corner.y + rows; ++y) {
        for (int64_t x = corner.x; x < corner.x + columns; ++x)
          pixels[count++] = (corner.picture * shape_.y.output + y) * shape_.x.output + x;
      }
    }
    epilogue_.run({.rows = count,
                   .columns = std::min(width, shape_.outputs - output),
                   .first_column = output,
                   .row_numbers = pixels.data(),
                   .results = results,
                   .results_stride = width},
                  frame, scratch);
  }

  ConvShape shape_;
  BufferId input_;
  std::shared_ptr<const PackedMatrix> weights_;
  WinogradBlocking blocking_;
  int64_t stride_;
  int side_;
  int64_t across_;
  int64_t down_;
  int64_t panel_;
  Partition channels_;
  int64_t patch_stride_;
  int64_t patch_point_stride_;
  int64_t kernel_point_stride_;
  int64_t product_point_stride_;
  std::vector<float> zeros_;
  Epilogue epilogue_;
  size_t patch_points_ = 0;
  size_t kernel_points_ = 0;
  size_t products_ = 0;
  size_t results_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd_conv(const ConvProblem& problem, const Machine& machine) {
  const ConvShape& shape = problem.shape;
  const auto fits = [&](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride <= 2 && axis.stride == shape.x.stride && axis.dilation == 1;
  };
  if (shape.groups != 1 || !fits(shape.y) || !fits(shape.x) || shape.channels < machine.vectors.lanes) return nullptr;
  const WinogradBlocking blocking = choose_winograd_blocking(shape, machine);
  const double direct_cost =
      9.0 * static_cast<double>(shape.output_pixels() * shape.channels * shape.outputs) / machine.threads;
  if (blocking.cost > direct_cost * kMostRelativeCost) return nullptr;
  return std::make_unique<WinogradConv>(problem, blocking, machine);
}

}  // namespace pliant::cpu
