#include "tasks/segment/mask_tracer.h"

#include <algorithm>

namespace pliant {
namespace {

/// Bilinear sampling with pixel centres aligned: two neighbours and the second one's share.
struct Between {
  int first;
  int second;
  float share;
};

Between locate(int index, int from, int to) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  const float place = std::max((static_cast<float>(index) + 0.5F) * scale - 0.5F, 0.0F);
  const int first = std::min(static_cast<int>(place), from - 1);
  return {first, std::min(first + 1, from - 1), place - static_cast<float>(first)};
}

/// From `first` to `last`, both included.
struct Range {
  int first = 1 << 30;
  int last = -1;

  void include(int index) { *this = {std::min(first, index), std::max(last, index)}; }
};

/// The pixels along one axis that have a tap within `logits`.
template <typename Taps>
Range pixels_near(const std::vector<Taps>& taps, Range logits) {
  Range pixels;
  for (int i = 0; i < static_cast<int>(taps.size()); ++i) {
    if (taps[i].at.back() >= logits.first && taps[i].at.front() <= logits.last) pixels.include(i);
  }
  return pixels;
}

/// Takes the object's stretches in column order.
class RunWriter {
 public:
  explicit RunWriter(Mask& mask) : mask_(mask) {}

  void add(int x, int top, int bottom) {
    const auto start = static_cast<uint32_t>(x) * mask_.height + top;
    if (start != end_ || mask_.runs.empty()) mask_.runs.insert(mask_.runs.end(), {start - end_, 0});
    mask_.runs.back() += bottom - top;
    mask_.area += bottom - top;
    end_ = start + (bottom - top);
    columns_.include(x);
    rows_.include(top);
    rows_.include(bottom - 1);
  }

  void finish() {
    const auto total = static_cast<uint32_t>(mask_.width) * mask_.height;
    if (end_ < total) mask_.runs.push_back(total - end_);
    if (mask_.area == 0) return;
    mask_.box = {static_cast<float>(columns_.first), static_cast<float>(rows_.first),
                 static_cast<float>(columns_.last + 1), static_cast<float>(rows_.last + 1)};
  }

 private:
  Mask& mask_;
  uint32_t end_ = 0;
  Range columns_;
  Range rows_;
};

}  // namespace

MaskTracer::MaskTracer(const Frame& frame, int logits_side)
    : logits_side_(logits_side),
      columns_(taps_for(frame.width(), frame.scaled_width(), frame.side(), logits_side)),
      rows_(taps_for(frame.height(), frame.scaled_height(), frame.side(), logits_side)) {}

std::vector<MaskTracer::Taps> MaskTracer::taps_for(int pixels, int scaled, int side, int logits_side) {
  std::vector<Taps> taps;
  for (int i = 0; i < pixels; ++i) {
    const Between in_frame = locate(i, scaled, pixels);
    const Between a = locate(in_frame.first, logits_side, side);
    const Between b = locate(in_frame.second, logits_side, side);
    const float share = in_frame.share;
    taps.push_back({{a.first, a.second, b.first, b.second},
                    {(1 - share) * (1 - a.share), (1 - share) * a.share, share * (1 - b.share), share * b.share}});
  }
  return taps;
}

Mask MaskTracer::trace(std::span<const float> logits, float score) const {
  Range positive_columns;
  Range positive_rows;
  for (int y = 0; y < logits_side_; ++y) {
    for (int x = 0; x < logits_side_; ++x) {
      if (logits[y * logits_side_ + x] <= 0) continue;
      positive_columns.include(x);
      positive_rows.include(y);
    }
  }
  const Range columns = pixels_near(columns_, positive_columns);
  const Range rows = pixels_near(rows_, positive_rows);

  Mask mask{.width = static_cast<int>(columns_.size()), .height = static_cast<int>(rows_.size()), .score = score};
  RunWriter writer(mask);
  std::vector<float> column(logits_side_);
  const auto sample = [](const float* values, const Taps& taps) {
    return values[taps.at[0]] * taps.weights[0] + values[taps.at[1]] * taps.weights[1] +
           values[taps.at[2]] * taps.weights[2] + values[taps.at[3]] * taps.weights[3];
  };
  for (int x = columns.first; x <= columns.last && rows.first <= rows.last; ++x) {
    for (int y = rows_[rows.first].at.front(); y <= rows_[rows.last].at.back(); ++y) {
      column[y] = sample(&logits[y * logits_side_], columns_[x]);
    }
    for (int y = rows.first; y <= rows.last; ++y) {
      const int top = y;
      while (y <= rows.last && sample(column.data(), rows_[y]) > 0) ++y;
      if (y > top) writer.add(x, top, y);
    }
  }
  writer.finish();
  return mask;
}

}  // namespace pliant
