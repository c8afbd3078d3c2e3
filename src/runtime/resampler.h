#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

// Turning an 8-bit RGB picture into a model's input. It is all in integers, so every device gives the same bits.
namespace pliant {

/// Resamples one axis. New pixel i is
///   clamp((rounding + sum over t of (weights[i * taps + t] * old[first[i] + t] >> term_shift)) >> shift, 0, most)
struct AxisFilter {
  int taps = 0;
  std::vector<int32_t> first;
  std::vector<int32_t> weights;
  int term_shift = 0;
  int32_t rounding = 0;
  int shift = 0;
  int32_t most = 255;

  int size() const { return static_cast<int>(first.size()); }
};

/// What is stored for each byte of each channel.
struct PixelFormat {
  static constexpr int kPadding = 256;

  /// The bits of the element, by the tensor's channel and then by byte, with the padding's last.
  std::array<std::array<uint32_t, kPadding + 1>, 3> elements{};
  /// 1, 2 or 4.
  int element_bytes = 1;
  bool blue_first = false;
  bool channels_last = false;
};

/// A picture is filtered along its rows, then down its columns, and put on a canvas that holds all of it.
struct ResampleJob {
  /// On the host.
  const uint8_t* pixels = nullptr;
  int width = 0;
  int height = 0;
  /// Every tap lies inside the picture.
  AxisFilter across;
  /// A tap beyond an edge reads the edge.
  AxisFilter down;
  int canvas_width = 0;
  int canvas_height = 0;
  int left = 0;
  int top = 0;
  /// The picture and the canvas both lie column by column in memory. A job with its axes swapped thus filters the
  /// columns first.
  bool transposed = false;
};

/// Works on the host; a back end with memory of its own overrides it. Used by one thread at a time.
class Resampler {
 public:
  explicit Resampler(const PixelFormat& format) : format_(format) {}
  virtual ~Resampler() = default;

  /// Fills a canvas on the device. It may return before that is done, but not before it has read the job.
  virtual void start(const ResampleJob& job, void* canvas);
  /// Waits for the jobs started so far.
  virtual void finish() {}

 protected:
  const PixelFormat& format() const { return format_; }

 private:
  PixelFormat format_;
};

}  // namespace pliant
