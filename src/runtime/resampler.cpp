#include "runtime/resampler.h"

#include <algorithm>

namespace pliant {
namespace {

constexpr size_t kChannels = 3;

uint16_t finished(const AxisFilter& filter, int32_t sum) {
  return static_cast<uint16_t>(std::clamp((sum + filter.rounding) >> filter.shift, 0, filter.most));
}

std::vector<uint16_t> filter_rows(const ResampleJob& job) {
  const AxisFilter& filter = job.across;
  std::vector<uint16_t> result(kChannels * filter.size() * job.height);
  uint16_t* out = result.data();
  const size_t step = kChannels * (job.transposed ? job.height : 1);
  for (int y = 0; y < job.height; ++y) {
    const uint8_t* row = job.pixels + kChannels * (job.transposed ? 1 : job.width) * y;
    const int32_t* weight = filter.weights.data();
    for (const int32_t first : filter.first) {
      int32_t red = 0;
      int32_t green = 0;
      int32_t blue = 0;
      const uint8_t* in = row + step * first;
      for (int tap = 0; tap < filter.taps; ++tap, ++weight, in += step) {
        red += (*weight * in[0]) >> filter.term_shift;
        green += (*weight * in[1]) >> filter.term_shift;
        blue += (*weight * in[2]) >> filter.term_shift;
      }
      *out++ = finished(filter, red);
      *out++ = finished(filter, green);
      *out++ = finished(filter, blue);
    }
  }
  return result;
}

/// Row `y` of the resized picture, as sums that are not finished.
void filter_columns(const AxisFilter& filter, const std::vector<uint16_t>& rows, int y, std::vector<int32_t>& sums) {
  std::ranges::fill(sums, 0);
  const auto last_row = static_cast<int>(rows.size() / sums.size()) - 1;
  const int term_shift = filter.term_shift;
  for (int tap = 0; tap < filter.taps; ++tap) {
    const int32_t weight = filter.weights[static_cast<size_t>(y) * filter.taps + tap];
    const uint16_t* in = &rows[sums.size() * std::clamp(filter.first[y] + tap, 0, last_row)];
    for (int32_t& sum : sums) sum += (weight * *in++) >> term_shift;
  }
}

template <typename Element>
void fill_canvas(const ResampleJob& job, const PixelFormat& format, Element* canvas) {
  const std::vector<uint16_t> rows = filter_rows(job);
  std::vector<int32_t> sums(kChannels * job.across.size());
  const size_t pixel_stride = format.channels_last ? kChannels : 1;
  const size_t x_stride = pixel_stride * (job.transposed ? job.canvas_height : 1);
  const size_t y_stride = pixel_stride * (job.transposed ? 1 : job.canvas_width);
  const size_t channel_stride = format.channels_last ? 1 : static_cast<size_t>(job.canvas_width) * job.canvas_height;
  for (int y = 0; y < job.canvas_height; ++y) {
    const bool in_picture = y >= job.top && y < job.top + job.down.size();
    if (in_picture) filter_columns(job.down, rows, y - job.top, sums);
    const int end = in_picture ? job.left + job.across.size() : 0;
    for (size_t channel = 0; channel < kChannels; ++channel) {
      const size_t source = format.blue_first ? kChannels - 1 - channel : channel;
      Element* out = canvas + channel * channel_stride + y_stride * y;
      for (int x = 0; x < job.canvas_width; ++x, out += x_stride) {
        const bool inside = x >= job.left && x < end;
        const int byte = inside ? finished(job.down, sums[kChannels * (x - job.left) + source]) : PixelFormat::kPadding;
        *out = static_cast<Element>(format.elements[channel][byte]);
      }
    }
  }
}

}  // namespace

void Resampler::start(const ResampleJob& job, void* canvas) {
  switch (format_.element_bytes) {
    case 1: return fill_canvas(job, format_, static_cast<uint8_t*>(canvas));
    case 2: return fill_canvas(job, format_, static_cast<uint16_t*>(canvas));
    default: return fill_canvas(job, format_, static_cast<uint32_t*>(canvas));
  }
}

}  // namespace pliant
