#include "backends/cuda/codegen/map_layout.h"

#include <algorithm>
#include <bit>

#include "base/rounding.h"

namespace pliant::cuda {
namespace {

constexpr int64_t kMostLanes = 8;
constexpr int64_t kAccessBytes = 16;
// The most elements of a row that a thread keeps in registers.
constexpr int64_t kMostKept = 32;
constexpr int64_t kFewPoints = 1 << 15;

int64_t power_of_two_from(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

struct Access {
  bool is_write = false;
  size_t number = 0;  // of the instruction or the write
  Dim position;
  int64_t element_bytes = 0;
  double traffic = 0;
  /// Its first step along each axis. That is only a guide: the lanes' analysis proves what the kernel relies on.
  std::vector<int64_t> steps;
  std::optional<size_t> contiguous_axis;

  bool is_packed(const Lanes& lanes) const {
    return (is_write ? lanes.writes : lanes.values)[number] == Spread::kPacked;
  }
};

class Chooser {
 public:
  Chooser(const Space& space, Sizes& sizes, const Binding& binding, const Target& target)
      : space_(space), sizes_(sizes), target_(target) {
    for (const Dim extent : space.shape) shape_.push_back(sizes(extent));
    for (size_t i = 0; i < space.program.code.size(); ++i) {
      const Instruction& load = space.program.code[i];
      if (load.op == Op::kLoad) add_access({false, i, load.dim}, load.storage, load.buffer, binding);
    }
    for (size_t i = 0; i < space.program.writes.size(); ++i) {
      const Write& write = space.program.writes[i];
      add_access({true, i, write.position}, write.storage, write.buffer, binding);
    }
    probe_steps();
  }

  MapLayout for_points() {
    const Access& write = *heaviest([](const Access& access) { return access.is_write; });
    const size_t axis = write.contiguous_axis.value_or(space_.last_axis());
    MapLayout layout{.lanes = widest_lanes(write, axis)};
    const int64_t run_bytes = layout.lanes.count * write.element_bytes;
    layout.items = static_cast<int>(std::clamp<int64_t>(kAccessBytes / run_bytes, 1, 4));

    const Access* across = heaviest([&](const Access& access) {
      return !access.is_write && access.contiguous_axis.value_or(axis) != axis && access.steps[axis] != 0;
    });
    if (across != nullptr && 4 * across->traffic >= write.traffic) {
      layout.cross_axis = static_cast<int>(*across->contiguous_axis);
      const int64_t width = std::clamp<int64_t>(64 / run_bytes, 4, 8);
      const int64_t runs = shape_[axis] / layout.lanes.count;
      layout.tile_width = static_cast<int>(runs < 2 * width ? runs : width);
    }
    return layout;
  }

  MapLayout for_rows() {
    const size_t last = space_.last_axis();
    const Access* load =
        heaviest([&](const Access& access) { return !access.is_write && access.position.uses_axis(last); });
    const size_t axis = load != nullptr ? load->contiguous_axis.value_or(last) : last;
    MapLayout layout{.lanes = load != nullptr ? widest_lanes(*load, axis) : analyse_lanes(space_, sizes_, last, 1)};
    int64_t rows = 1;
    for (size_t k = 0; k < last; ++k) rows *= shape_[k];
    if (axis == last) {
      along_rows(layout, rows);
    } else {
      across_rows(layout, rows / layout.lanes.count);
    }
    return layout;
  }

 private:
  void add_access(Access access, DType storage, BufferId buffer, const Binding& binding) {
    access.element_bytes = static_cast<int64_t>(size_of(storage));
    access.traffic = static_cast<double>(access.element_bytes);
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (access.position.uses_axis(axis)) access.traffic *= static_cast<double>(shape_[axis]);
    }
    if (buffer >= 0)
      access.traffic = std::min(access.traffic, static_cast<double>(binding.bytes[static_cast<size_t>(buffer)]));
    accesses_.push_back(std::move(access));
  }

  void probe_steps() {
    std::vector<int64_t> origins;
    for (const Access& access : accesses_) origins.push_back(sizes_(access.position));
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      sizes_.move_to(axis);
      for (size_t i = 0; i < accesses_.size(); ++i) {
        Access& access = accesses_[i];
        access.steps.push_back(shape_[axis] > 1 ? sizes_(access.position) - origins[i] : 0);
        // A window's axis and the picture's may both be contiguous. The longer serves better.
        if (access.steps[axis] == 1 && shape_[axis] >= shape_[access.contiguous_axis.value_or(axis)]) {
          access.contiguous_axis = axis;
        }
      }
    }
    sizes_.move_to(std::nullopt);
  }

  template <typename Filter>
  const Access* heaviest(Filter filter) const {
    const Access* best = nullptr;
    for (const Access& access : accesses_) {
      if (filter(access) && (best == nullptr || access.traffic > best->traffic)) best = &access;
    }
    return best;
  }

  Lanes widest_lanes(const Access& access, size_t axis) {
    // A small step gains too little from wide accesses to be worth a kernel for each alignment.
    if (!space_.shape[axis].is_constant() && element_count(shape_) <= kFewPoints)
      return analyse_lanes(space_, sizes_, axis, 1);
    for (int64_t count = std::min(kMostLanes, kAccessBytes / access.element_bytes); count > 1; count /= 2) {
      if (shape_[axis] % count != 0) continue;
      Lanes lanes = analyse_lanes(space_, sizes_, axis, static_cast<int>(count));
      if (access.is_packed(lanes)) return lanes;
    }
    return analyse_lanes(space_, sizes_, axis, 1);
  }

  // A row whose length changes with the shape is rounded up, so that few kernels serve all lengths.
  int64_t planned_length(int64_t length) const {
    if (space_.shape.back().is_constant()) return std::max<int64_t>(length, 1);
    int64_t rounded = 64;
    while (rounded < length) rounded *= 4;
    return rounded;
  }

  int64_t threads_to_fill() const { return int64_t{1024} * target_.multiprocessors; }

  void along_rows(MapLayout& layout, int64_t rows) const {
    const int64_t lanes = layout.lanes.count;
    const int64_t runs = planned_length(shape_.back() / lanes);
    // Few rows are over soonest with one load a thread. Many need fewer shuffles and barriers.
    const int64_t wanted_items = rows * runs <= threads_to_fill() ? 1 : lanes >= 4 ? 4 : 8;
    int64_t size =
        std::max(power_of_two_from(divide_up(runs, wanted_items)), std::min<int64_t>(power_of_two_from(runs), 8));
    size = std::min<int64_t>(size, 1024);
    int64_t teams = std::max<int64_t>(1, 128 / size);

    // Stores that are contiguous across rows fill their sectors if a warp holds eight rows.
    const size_t last = space_.last_axis();
    const Access* write =
        heaviest([&](const Access& access) { return access.is_write && access.position.uses_axis(last); });
    if (write != nullptr && write->contiguous_axis.value_or(last) != last && size <= 64) {
      layout.interleaved = true;
      teams = std::max<int64_t>(teams, 8);
    }

    const int64_t items = divide_up(runs, size);
    layout.items = items * lanes <= kMostKept && items <= 16 ? static_cast<int>(items) : 0;
    layout.team_size = static_cast<int>(size);
    layout.teams = static_cast<int>(teams);
  }

  void across_rows(MapLayout& layout, int64_t runs_of_rows) const {
    constexpr int64_t kSmallWindow = 9;
    const int64_t length = planned_length(shape_.back());
    int64_t size = 1;
    for (const int64_t larger : {8, 32, 128}) {
      if (length > kSmallWindow * size / 2 + kSmallWindow / 2 + 1 && 2 * runs_of_rows * size < threads_to_fill())
        size = larger;
    }
    const int64_t items = divide_up(length, size);
    layout.items = items <= kSmallWindow ? static_cast<int>(items) : 0;
    layout.team_size = static_cast<int>(size);
    layout.teams = size == 1 ? 128 : static_cast<int>(std::max<int64_t>(4, 256 / size));
    layout.interleaved = true;
  }

  const Space& space_;
  Sizes& sizes_;
  const Target& target_;
  std::vector<int64_t> shape_;
  std::vector<Access> accesses_;
};

}  // namespace

MapLayout choose_layout(const Space& space, Sizes& sizes, const Binding& binding, const Target& target) {
  Chooser chooser(space, sizes, binding, target);
  return space.stages > 0 ? chooser.for_rows() : chooser.for_points();
}

MapLayout plain_layout(const Space& space, Sizes& sizes) {
  const Lanes lanes = analyse_lanes(space, sizes, space.last_axis(), 1);
  if (space.stages == 0) return {.lanes = lanes};
  return {.lanes = lanes, .items = 0, .team_size = 32, .teams = 4};
}

}  // namespace pliant::cuda
