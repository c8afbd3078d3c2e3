// The loops of Map kernels. A generated `Body` says what happens at one point:
//   locate(item)                   the point of an item, which is a run of lanes or a row
//   load_constants(at), load(at)   the operands' bits
//   store(at, constants, operands, totals)
// Every load is issued before any is used, and constants are requested while the kernel ahead is still running.
#pragma once

#include "pack.cuh"
#include "reduce.cuh"

namespace generated {

template <int kThreads, int kItems, typename Body>
PLIANT_INLINE void map_points(const Body& body) {
  using Index = typename Body::Index;
  let_next_kernel_start();
  typename Body::At points[kItems];
  typename Body::Constants constants[kItems];
  typename Body::Operands operands[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    points[i] = body.locate((Index(blockIdx.x) * kItems + i) * kThreads + Index(threadIdx.x));
    constants[i] = body.load_constants(points[i]);
  }
  wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < kItems; ++i) operands[i] = body.load(points[i]);
#pragma unroll
  for (int i = 0; i < kItems; ++i) body.store(points[i], constants[i], operands[i], {});
}

template <int kValue>
struct Stage {};

// A body with reductions has kStages of them in a chain, and also:
//   along(row, item)                              the point of one of a row's `length()` items
//   start(totals)                                 sets them to their identities
//   accumulate(stage, at, constants, operands, totals)
//   combine<Teams>(stage, totals)
//   store_row(row, totals)
// `visit(action)` calls action(at, constants, operands) for each of the thread's items.
template <typename Teams, int kStage, typename Body, typename Visit>
PLIANT_INLINE void reduce_and_store(const Body& body, const typename Body::At& row, typename Body::Totals& totals,
                                    Visit visit) {
  if constexpr (kStage <= Body::kStages) {
    visit([&](const auto&... point) { body.accumulate(Stage<kStage>(), point..., totals); });
    body.template combine<Teams>(Stage<kStage>(), totals);
    reduce_and_store<Teams, kStage + 1>(body, row, totals, visit);
  } else {
    visit([&](const auto&... point) { body.store(point..., totals); });
    if (Teams::member() == 0) body.store_row(row, totals);
  }
}

// One team for each row. A thread keeps its kItems items in registers, or, if that is 0, reads them at every stage.
template <typename Teams, int kItems, typename Body>
PLIANT_INLINE void map_rows(const Body& body) {
  using Index = typename Body::Index;
  let_next_kernel_start();
  const auto row = body.locate(Index(blockIdx.x) * Teams::kTeams + Teams::team());
  typename Body::Totals totals;
  body.start(totals);

  if constexpr (kItems == 0) {
    wait_for_previous_kernel();
    reduce_and_store<Teams, 1>(body, row, totals, [&](auto action) {
      constexpr int kBatch = 4;
      for (Index first = Teams::member(); first < body.length(); first += kBatch * Teams::kSize) {
        typename Body::Operands operands[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) operands[i] = body.load(body.along(row, first + i * Teams::kSize));
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const auto at = body.along(row, first + i * Teams::kSize);
          action(at, body.load_constants(at), operands[i]);
        }
      }
    });
  } else {
    typename Body::At points[kItems];
    typename Body::Operands operands[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) points[i] = body.along(row, Teams::member() + i * Teams::kSize);
    constexpr int kSpareBytes = Teams::kSize * Teams::kTeams <= 256 ? 256 : 64;
    constexpr bool kEarly = kItems * sizeof(typename Body::Constants) <= kSpareBytes;
    typename Body::Constants constants[kItems];
    if constexpr (kEarly) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) constants[i] = body.load_constants(points[i]);
    }
    wait_for_previous_kernel();
#pragma unroll
    for (int i = 0; i < kItems; ++i) operands[i] = body.load(points[i]);
    reduce_and_store<Teams, 1>(body, row, totals, [&](auto action) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        action(points[i], kEarly ? constants[i] : body.load_constants(points[i]), operands[i]);
      }
    });
  }
}

}  // namespace generated
