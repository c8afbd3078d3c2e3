#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/codegen/operations.h"
#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"
#include "plan/routines/host.h"

namespace pliant::cuda {
namespace {

std::string combiner_text(Op op, DType type) {
  return fmt::format("PLIANT_INLINE {0} combine({0} a, {0} b) {{ return {1}; }}\n", type_text(type),
                     operation_text({.op = op, .type = type}, type, {"a", "b"}, false));
}

}  // namespace

void add_launches(const Scan& scan, RoutineCall& call) {
  constexpr int64_t kMostThreads = 1024, kShortestPart = 4 * kMostThreads;
  const DeviceArray& x = call.operands[0];
  const int64_t rows = row_count(x.shape), length = x.shape.back();
  if (rows == 0 || length == 0) return;
  const int64_t threads = std::min(divide_up(length, 32) * 32, kMostThreads);
  const int64_t parts =
      std::min({divide_up(length, kShortestPart), divide_up(2 * call.target.multiprocessors, rows), threads});
  const DType total = is_float(x.type) ? DType::kF64 : x.type;
  const std::string source =
      routine_source("scan.cuh", x.type,
                     fmt::format("using Total = {};\nconstexpr Total kNothing = {};\n{}", type_text(total),
                                 scan.combine == Op::kAdd ? 0 : 1, combiner_text(scan.combine, total)));
  const Pointer totals = parts > 1 ? call.reserve(rows * parts, size_of(total)) : Pointer{};
  const auto launch = [&](Pointer out) {
    call.launch("pliant_scan", source, {rows * parts, 1}, threads, 0, x.data, out, totals, length,
                divide_up(length, parts * threads) * threads, small_size(parts));
  };
  if (parts > 1) launch({});
  launch(call.results[0].data);
}

void add_launches(const Scatter& scatter, RoutineCall& call) {
  const DeviceArray& base = call.operands[0];
  const DeviceArray& positions = call.operands[1];
  const int64_t rows = base.shape[0], width = base.shape[1], count = positions.shape[0];
  if (rows == 0 || width == 0) return;
  const Pointer marks = call.reserve(rows, sizeof(int64_t));
  const Pointer order = scatter.combine ? call.reserve(count, sizeof(int64_t)) : Pointer{};
  if (scatter.combine) add_sort(call, positions, {}, false, count, order, {});

  const std::string source =
      routine_source("scatter.cuh", base.type, combiner_text(scatter.combine.value_or(Op::kAdd), base.type));
  const auto launch = [&](const char* name, int64_t threads, auto... arguments) {
    call.launch(name, source, {divide_up(threads, routines::kThreads), 1}, routines::kThreads, 0, arguments...);
  };
  launch("pliant_clear_marks", rows, marks, rows);
  launch("pliant_mark_rows", count, positions.data, order, count, marks);
  launch("pliant_apply_updates", rows * width, base.data, positions.data, call.operands[2].data, order, marks, count,
         rows, width, call.results[0].data);
}

}  // namespace pliant::cuda
