#include <algorithm>

#include "backends/cpu/products/conv.h"
#include "backends/cpu/products/epilogue.h"
#include "backends/cpu/simd/depthwise.h"
#include "backends/cpu/threads.h"

namespace pliant::cpu {
namespace {

constexpr int64_t kMostChannels = 256;
constexpr int64_t kTileElements = 4096;

/// A task is one output row of a block of channels. A thread goes down the rows, and finds most of its input cached.
class DepthwiseConv final : public Kernel {
 public:
  explicit DepthwiseConv(const ConvProblem& problem)
      : shape_(problem.shape),
        input_(problem.input),
        weights_(problem.weights),
        channels_(Partition::of(shape_.channels, kMostChannels, weights_->panel_width)),
        stride_(std::min(channels_.largest(), weights_->padded_columns)),
        pixels_(Partition::of(shape_.x.output, kTileElements / stride_, kDepthwisePixels)),
        results_(local_.add<float>(pixels_.largest() * stride_)),
        epilogue_(problem.epilogue, stride_, local_) {}

  void run(const Frame& frame) const override {
    const int64_t lines = shape_.pictures * shape_.y.output;
    parallel_for(frame, channels_.parts * lines,
                 [&](int64_t task, std::byte* scratch) { run_line(frame, task % lines, task / lines, scratch); });
  }

 private:
  void run_line(const Frame& frame, int64_t line, int64_t channel_part, std::byte* scratch) const {
    const float* picture = frame.floats(input_) + shape_.input_position(line / shape_.y.output, 0, 0);
    const int64_t first = channels_.begin(channel_part);
    const int64_t end = channels_.begin(channel_part + 1);
    auto* results = place_in<float>(scratch, results_);
    for (int64_t part = 0; part < pixels_.parts; ++part) {
      const int64_t first_x = pixels_.begin(part);
      const int64_t end_x = pixels_.begin(part + 1);
      for (int64_t channel = first; channel < end; channel += weights_->panel_width) {
        convolve_depthwise(shape_, {.picture = picture + channel,
                                    .weights = weights_->at(0, channel),
                                    .channels = std::min(weights_->panel_width, end - channel),
                                    .width = weights_->width_at(channel),
                                    .y = line % shape_.y.output,
                                    .first_x = first_x,
                                    .end_x = end_x,
                                    .out = results + (channel - first),
                                    .out_stride = stride_});
      }
      epilogue_.run({.rows = end_x - first_x,
                     .columns = end - first,
                     .first_row = line * shape_.x.output + first_x,
                     .first_column = first,
                     .results = results,
                     .results_stride = stride_},
                    frame, scratch);
    }
  }

  ConvShape shape_;
  BufferId input_;
  std::shared_ptr<const PackedMatrix> weights_;
  Partition channels_;
  int64_t stride_;
  Partition pixels_;
  size_t results_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Kernel> make_depthwise_conv(const ConvProblem& problem, const Machine& /*machine*/) {
  return std::make_unique<DepthwiseConv>(problem);
}

}  // namespace pliant::cpu
