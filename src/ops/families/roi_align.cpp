#include <algorithm>
#include <array>
#include <cmath>

#include "ops/compose.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "ops/routines.h"

// RoiAlign, as ONNX, mmcv and mmdeploy each define it.
namespace pliant {
namespace {

using namespace math;

/// Up to this many samples a side are spelled out in one expression. More, or a count that the box sets, need a loop.
constexpr int64_t kMostUnrolledSamples = 2;

struct Level {
  Value map;  // [N, C, H, W]
  float scale;
};

struct Region {
  std::array<Expr, 4> box;  // x1, y1, x2, y2
  Expr picture;
  Expr level = integer_expr(0);
};

struct Bins {
  int64_t rows;
  int64_t columns;
  int64_t samples;  // along each side of a bin; 0 for one in each pixel
  RegionPooling::Mode pooling;
  bool is_aligned;
};

Bins bins_of(const OpContext& op, RegionPooling::Mode pooling, bool is_aligned) {
  return {positive_attribute(op, "output_height", 1), positive_attribute(op, "output_width", 1),
          std::clamp<int64_t>(op.integer("sampling_ratio", 0), 0, kLargestAxis), pooling, is_aligned};
}

/// Picks by an index that is known, or by one that depends on data.
Expr pick(const Expr& index, const std::vector<Expr>& choices) {
  Expr chosen = choices.back();
  for (size_t k = choices.size() - 1; k-- > 0;) {
    chosen = select(is_equal(index, integer_expr(static_cast<int64_t>(k))), choices[k], chosen);
  }
  return chosen;
}

/// All levels become one list of pixels, so that a region reads only its own, and reads its channels side by side.
class RoiAlign {
 public:
  RoiAlign(OpContext& op, std::vector<Level> levels, Dim count, const std::function<Region(Dim)>& region, Bins bins)
      : tracer_(op.tracer), levels_(std::move(levels)), count_(count), bins_(bins) {
    const Value& first = levels_.front().map;
    expect_real(first);
    std::vector<std::optional<Value>> lists;
    for (const Level& level : levels_) {
      const Value& map = level.map;
      for (const size_t axis : {0, 1}) {
        tracer_.require_equal(first.size(axis), map.size(axis), fmt::format("needs maps that agree on axis {}", axis));
      }
      for (const size_t axis : {0, 2, 3}) {
        tracer_.require_at_least(map.size(axis), {min(count, 1)}, "cannot sample an empty map");
      }
      const Dim pixels = map.shape[0] * map.shape[2] * map.shape[3];
      lists.emplace_back(reshape(tracer_, transpose(tracer_, map, {0, 2, 3, 1}), {pixels, map.shape[1]}));
    }
    pixels_ = lists.size() == 1 ? *lists.front() : invoke(op, "Concat", lists, {{"axis", int64_t{0}}});
    planes_ = tracer_.map(DType::kI64, {count, 3}, [&](const Dims& i) { return plane(region(i[0]), i[1]); });
    frames_ = tracer_.map(DType::kF32, {count, 4}, [&](const Dims& i) { return frame(region(i[0]), i[1]); });
  }

  Value output() const {
    const Dims shape{count_, bins_.rows, bins_.columns, pixels_.shape[1]};
    const bool unrolls = bins_.samples >= 1 && bins_.samples <= kMostUnrolledSamples;
    return transpose(tracer_, unrolls ? unrolled(shape) : looped(shape), {0, 3, 1, 2});
  }

 private:
  /// The two pixels that each sample lies between, along one axis: [regions, bins, samples, 2].
  struct Taps {
    Value offsets;
    Value weights;
  };

  Expr of_level(const Region& region, const std::function<Expr(size_t)>& fact) const {
    std::vector<Expr> facts;
    for (size_t k = 0; k < levels_.size(); ++k) facts.push_back(fact(k));
    return pick(region.level, facts);
  }

  /// The height and width of the region's map, and where its picture starts among the pixels.
  Expr plane(const Region& region, Dim field) const {
    const Expr height = of_level(region, [&](size_t k) { return dim_expr(levels_[k].map.shape[2]); });
    const Expr width = of_level(region, [&](size_t k) { return dim_expr(levels_[k].map.shape[3]); });
    const Expr first = of_level(region, [&](size_t k) {
      Dim before = 0;
      for (const Level& level : std::span(levels_).first(k)) {
        before = before + level.map.shape[0] * level.map.shape[2] * level.map.shape[3];
      }
      return dim_expr(before);
    });
    const Expr picture = checked_position(region.picture, levels_.front().map.shape[0]);
    return pick(dim_expr(field), {height, width, first + picture * height * width});
  }

  /// The region's top and left in its map, and the height and width of a bin.
  Expr frame(const Region& region, Dim field) const {
    const Expr scale = of_level(region, [&](size_t k) { return real_expr(levels_[k].scale); });
    const auto edge = [&](size_t k) { return region.box.at(k) * scale + (bins_.is_aligned ? -0.5 : 0.0); };
    const auto bin = [&](size_t k, int64_t bins) {
      const Expr length = edge(k + 2) - edge(k);
      return (bins_.is_aligned ? length : larger(length, real_expr(1))) / as_real(bins);
    };
    return pick(dim_expr(field), {edge(1), edge(0), bin(1, bins_.rows), bin(0, bins_.columns)});
  }

  Taps taps_along(int64_t axis) const {
    const auto tap = [&](const Dims& i) {
      const Expr size = planes_.at({i[0], axis});
      const Expr bin = frames_.at({i[0], axis + 2});
      const Expr at =
          frames_.at({i[0], axis}) + as_real(i[1]) * bin + (as_real(i[2]) + 0.5) * bin / as_real(bins_.samples);
      const Expr end = cast(size, DType::kF32);
      const Expr inside = smaller(larger(at, real_expr(0)), end + -1.0);
      const Expr fraction = inside - call(Op::kFloor, inside);
      const Expr index = clamp_index(as_integer(inside) + dim_expr(i[3]), size);
      return std::pair(axis == 0 ? planes_.at({i[0], 2}) + index * planes_.at({i[0], 1}) : index,
                       zero_unless(is_within(at, real_expr(-1), end),
                                   select(condition_expr(i[3]), fraction, real_expr(1) - fraction)));
    };
    const Dims shape{count_, axis == 0 ? bins_.rows : bins_.columns, bins_.samples, 2};
    return {tracer_.map(DType::kI64, shape, [&](const Dims& i) { return tap(i).first; }),
            tracer_.map(DType::kF32, shape, [&](const Dims& i) { return tap(i).second; })};
  }

  Value unrolled(const Dims& shape) const {
    const Taps down = taps_along(0);
    const Taps across = taps_along(1);
    const Op over_corners = bins_.pooling == RegionPooling::kLargestCorner ? Op::kMax : Op::kAdd;
    const Op over_samples = bins_.pooling == RegionPooling::kAverage ? Op::kAdd : Op::kMax;
    const auto fold = [](Op op, int64_t side, const std::function<Expr(int64_t, int64_t)>& term) {
      Expr total = term(0, 0);
      for (int64_t k = 1; k < side * side; ++k) total = call(op, total, term(k / side, k % side));
      return total;
    };
    return tracer_.map(pixels_.type, shape, [&](const Dims& i) {
      const Expr total = fold(over_samples, bins_.samples, [&](int64_t y, int64_t x) {
        return fold(over_corners, 2, [&](int64_t lower, int64_t right) {
          const Dims row{i[0], i[1], y, lower};
          const Dims column{i[0], i[2], x, right};
          const Expr pixel = pixels_.at({0, i[3]}, {0}, {down.offsets.at(row) + across.offsets.at(column)});
          return cast(down.weights.at(row) * across.weights.at(column), pixel->type) * pixel;
        });
      });
      return over_samples == Op::kAdd ? total / as_real(bins_.samples * bins_.samples, total->type) : total;
    });
  }

  Value looped(const Dims& shape) const {
    const DType type = compute_type(pixels_.type);
    const Value pooled = run_routine(tracer_, RegionPooling{bins_.pooling, bins_.samples},
                                     {converted(tracer_, pixels_, type), planes_, frames_}, {{type, shape}})
                             .front();
    return converted(tracer_, pooled, pixels_.type);
  }

  Tracer& tracer_;
  std::vector<Level> levels_;
  Dim count_;
  Bins bins_;
  Value pixels_;
  Value planes_;
  Value frames_;
};

const Value& box_input(OpContext& op, size_t i, int64_t numbers) {
  const Value& boxes = input_of_rank(op, i, 2);
  expect_real(boxes);
  op.tracer.require_equal(boxes.size(1), {numbers}, fmt::format("needs {} numbers for each box", numbers));
  return boxes;
}

std::array<Expr, 4> box_at(const Value& boxes, Dim row, int64_t first) {
  const auto at = [&](int64_t k) { return cast(boxes.at({row, first + k}), DType::kF32); };
  return {at(0), at(1), at(2), at(3)};
}

/// In the plugins, a box starts with the number of its picture.
Region numbered_region(const Value& boxes, Dim row) { return {box_at(boxes, row, 1), as_integer(boxes.at({row, 0}))}; }

std::vector<Level> single_level(const OpContext& op) {
  return {{input_of_rank(op, 0, 4), op.real("spatial_scale", 1)}};
}

Outputs roi_align(OpContext& op) {
  const Value& boxes = box_input(op, 1, 4);
  const Value& pictures = integer_input(op, 2);
  const Dim count =
      op.tracer.require_equal(boxes.size(0), input_of_rank(op, 2, 1).size(0), "needs a picture for each box");
  const bool is_aligned = op.opset >= 16 && choice(op, "coordinate_transformation_mode",
                                                   {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const RegionPooling::Mode pooling =
      choice(op, "mode", {"avg", "max"}) == "avg" ? RegionPooling::kAverage : RegionPooling::kLargestCorner;
  const auto region = [&](Dim row) { return Region{box_at(boxes, row, 0), pictures.at({row})}; };
  return {RoiAlign(op, single_level(op), count, region, bins_of(op, pooling, is_aligned)).output()};
}

Outputs mmcv_roi_align(OpContext& op) {
  const Value& boxes = box_input(op, 1, 5);
  const RegionPooling::Mode pooling =
      choice(op, "mode", {"avg", "max"}) == "avg" ? RegionPooling::kAverage : RegionPooling::kLargestSample;
  const auto region = [&](Dim row) { return numbered_region(boxes, row); };
  return {RoiAlign(op, single_level(op), boxes.shape[0], region, bins_of(op, pooling, op.integer("aligned", 1) != 0))
              .output()};
}

Outputs multi_level_roi_align(OpContext& op) {
  const Value& boxes = box_input(op, 0, 5);
  const auto& strides = op.attribute<std::vector<float>>("featmap_strides");
  if (strides.empty() || strides.size() + 1 != op.node.inputs.size()) {
    fail("it has {} strides for {} maps", strides.size(), op.node.inputs.size() - 1);
  }
  std::vector<Level> levels;
  for (size_t k = 0; k < strides.size(); ++k) levels.push_back({input_of_rank(op, k + 1, 4), 1 / strides[k]});
  const int64_t finest = positive_attribute(op, "finest_scale", 56);
  const float factor = op.real("roi_scale_factor", -1);
  const auto region = [&](Dim row) {
    Region found = numbered_region(boxes, row);
    std::array<Expr, 4>& box = found.box;
    // Each doubling of the box's side moves it up a level.
    const Expr side = call(Op::kSqrt, (box[2] - box[0]) * (box[3] - box[1])) / as_real(finest) + 1e-6;
    for (int k = 1; k < std::ssize(strides); ++k) {
      found.level = found.level + as_integer(is_at_most(real_expr(std::ldexp(1.0, k)), side));
    }
    for (size_t k = 0; k < 2 && factor > 0; ++k) {
      const Expr centre = (box.at(k) + box.at(k + 2)) * 0.5;
      const Expr half = (box.at(k + 2) - box.at(k) + 1.0) * factor * 0.5;
      box.at(k) = centre - half + 0.5;
      box.at(k + 2) = centre + half + -0.5;
    }
    return found;
  };
  const RegionPooling::Mode pooling =
      op.integer("pool_mode", 1) != 0 ? RegionPooling::kAverage : RegionPooling::kLargestSample;
  return {RoiAlign(op, levels, boxes.shape[0], region, bins_of(op, pooling, op.integer("aligned", 1) != 0)).output()};
}

}  // namespace

void add_roi_operators(Registry& registry) {
  registry["RoiAlign"] = roi_align;
  registry["*::MMCVRoiAlign"] = mmcv_roi_align;
  registry["*::MMCVMultiLevelRoiAlign"] = multi_level_roi_align;
}

}  // namespace pliant
