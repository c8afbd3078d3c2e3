#include "tasks/segment/mask_tracer.h"

#include <algorithm>

#include "tasks/segment/run_writer.h"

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

/// The pixels along one axis that have a tap within `logits`.
template <typename Taps>
Extent pixels_near(const std::vector<Taps>& taps, Extent logits) {
  Extent pixels;
  for (int i = 0; i < static_cast<int>(taps.size()); ++i) {
    if (taps[i].at.back() >= logits.first && taps[i].at.front() <= logits.last) pixels.include(i);
  }
  return pixels;
}

}  // namespace

MaskTracer::MaskTracer(const Frame& frame, int logits_side)
    : logits_side_(logits_side),
      columns_(taps_for(frame, frame.width(), frame.scaled_width(), logits_side)),
      rows_(taps_for(frame, frame.height(), frame.scaled_height(), logits_side)) {}

std::vector<MaskTracer::Taps> MaskTracer::taps_for(const Frame& frame, int pixels, int scaled, int logits_side) {
  const int side = frame.stretched() ? logits_side : frame.side();  // with nothing to crop, SAM 2 resizes only once
  std::vector<Taps> taps;
  taps.reserve(pixels);
  for (int i = 0; i < pixels; ++i) {
    const Between in_frame = locate(i, frame.stretched() ? side : scaled, pixels);
    const Between a = locate(in_frame.first, logits_side, side);
    const Between b = locate(in_frame.second, logits_side, side);
    const float share = in_frame.share;
    taps.push_back({{a.first, a.second, b.first, b.second},
                    {(1 - share) * (1 - a.share), (1 - share) * a.share, share * (1 - b.share), share * b.share}});
  }
  return taps;
}

Mask MaskTracer::trace(std::span<const float> logits, float threshold) const {
  Extent positive_columns;
  Extent positive_rows;
  for (int y = 0; y < logits_side_; ++y) {
    for (int x = 0; x < logits_side_; ++x) {
      if (logits[y * logits_side_ + x] <= threshold) continue;
      positive_columns.include(x);
      positive_rows.include(y);
    }
  }
  const Extent columns = pixels_near(columns_, positive_columns);
  const Extent rows = pixels_near(rows_, positive_rows);

  RunWriter writer(static_cast<int>(columns_.size()), static_cast<int>(rows_.size()));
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
      while (y <= rows.last && sample(column.data(), rows_[y]) > threshold) ++y;
      if (y > top) writer.add(x, top, y);
    }
  }
  return std::move(writer).finish();
}

}  // namespace pliant
