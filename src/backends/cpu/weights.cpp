#include "backends/cpu/weights.h"

#include <array>
#include <cstring>
#include <numeric>

#include "backends/cpu/simd/elementwise.h"
#include "backends/cpu/threads.h"
#include "base/memory.h"
#include "plan/interpret.h"
#include "shape/evaluate.h"
#include "shape/index_map.h"

namespace pliant::cpu {
namespace {

/// Float32 elements at data + column * column_stride + row_offsets[row], not always aligned.
struct Source {
  const float* data = nullptr;
  int64_t column_stride = 0;
  std::vector<int64_t> row_offsets = {0};
  /// The rows in the order in which they lie.
  std::vector<int64_t> order;
};

Source source_of(const void* data, const Shape& shape, const Shape& strides) {
  Source source{.data = static_cast<const float*>(data), .column_stride = strides[0]};
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t offset : source.row_offsets) {
      for (int64_t k = 0; k < shape[axis]; ++k) finer.push_back(offset + k * strides[axis]);
    }
    source.row_offsets = std::move(finer);
  }
  source.order.resize(source.row_offsets.size());
  std::iota(source.order.begin(), source.order.end(), 0);
  std::ranges::sort(source.order, {}, [&](int64_t row) { return source.row_offsets[row]; });
  return source;
}

void pack_panel(const Source& source, const PackedMatrix& packed, int64_t group, int64_t column) {
  const int64_t width = packed.width_at(column);
  const int64_t count = std::min(width, packed.columns - column);
  const float* from = source.data + (group * packed.columns + column) * source.column_stride;
  float* to = packed.at(group, column);
  if (count < width) std::fill_n(to, packed.depth * width, 0.0F);
  constexpr int64_t kRoom = 4096;
  alignas(kCacheLine) std::array<float, kRoom> room;
  const auto offset = [&](int64_t k) { return source.row_offsets[source.order[k]]; };
  for (int64_t first = 0, end = 0; first < packed.depth; first = end) {
    end = first + 1;
    if (source.column_stride == 1) {
      copy_rows(from + offset(first), 0, to + source.order[first] * width, 0, 1, count);
      continue;
    }
    // A stretch that is adjacent in the source is transposed, and then its rows are dealt to their places.
    while (end < std::min(packed.depth, first + kRoom / width) && offset(end) == offset(end - 1) + 1) ++end;
    transpose(from + offset(first), source.column_stride, room.data(), width, count, end - first);
    for (int64_t k = first; k < end; ++k)
      copy_rows(&room[(k - first) * width], 0, to + source.order[k] * width, 0, 1, count);
  }
}

}  // namespace

bool can_pack(const Plan& plan, const View& view) {
  const auto is_fixed = [](Dim dim) { return dim.is_constant(); };
  return plan.buffer(view.buffer).role == BufferRole::kConstant && view.offset.is_constant() &&
         std::ranges::all_of(view.shape, is_fixed) && std::ranges::all_of(view.strides, is_fixed) &&
         std::ranges::count(view.shape, Dim()) == 0;
}

std::shared_ptr<const PackedMatrix> Weights::pack(const View& view, int64_t groups) {
  for (const auto& [other, packed] : packed_) {
    if (other == view && packed->groups == groups) return packed;
  }
  const Buffer& buffer = plan_.buffer(view.buffer);
  const Shape shape = evaluate(view.shape, {});
  const bool is_plain = buffer.type == DType::kF32 && buffer.data.type() == DType::kF32;
  const Tensor widened = is_plain ? Tensor() : gather_constant(plan_, view, DType::kF32);
  const Source source = is_plain ? source_of(static_cast<const float*>(buffer.data.data()) + view.offset.constant(),
                                             shape, evaluate(view.strides, {}))
                                 : source_of(widened.data(), shape, evaluate(dense_strides(view.shape), {}));

  PackedMatrix packed{.groups = groups,
                      .depth = static_cast<int64_t>(source.row_offsets.size()),
                      .columns = shape[0] / groups,
                      .padded_columns = round_up(shape[0] / groups, machine_.vectors.lanes),
                      .panel_width = machine_.vectors.panel_width};
  packed.memory = allocate_host(packed.bytes());
  const int64_t panels = divide_up(packed.columns, packed.panel_width);
  team_.for_each(groups * panels, [&](int64_t task, int /*thread*/) {
    pack_panel(source, packed, task / panels, task % panels * packed.panel_width);
  });
  // A kept constant may be a copy, which is newer than the list of mappings.
  if (!kept_[static_cast<size_t>(view.buffer)]) files_.release(buffer.data.data(), buffer.data.bytes());
  bytes_ += packed.bytes();
  return packed_.emplace_back(view, std::make_shared<PackedMatrix>(std::move(packed))).second;
}

void Weights::keep(BufferId id) {
  Buffer& buffer = plan_.buffer(id);
  if (buffer.role != BufferRole::kConstant || kept_[static_cast<size_t>(id)]) return;
  kept_[static_cast<size_t>(id)] = true;
  const Tensor original = buffer.data;
  buffer.data = original.converted(buffer.type);
  if (reinterpret_cast<uintptr_t>(buffer.data.data()) % kCacheLine != 0) {
    buffer.data = Tensor(original.type(), original.shape());
    std::memcpy(buffer.data.data(), original.data(), original.bytes());
  }
  files_.release(original.data(), original.bytes());
  bytes_ += buffer.data.bytes();
}

void Weights::drop_originals() {
  for (size_t id = 0; id < kept_.size(); ++id) {
    if (!kept_[id]) plan_.buffers[id].data = {};
  }
}

}  // namespace pliant::cpu
