// What the kernels of plan/algorithm.h share with the host, which includes this file too.
#pragma once

namespace routines {

constexpr int kThreads = 256;

constexpr int kSortTile = 2048;
constexpr int kMostMergedRuns = 8;

// The candidates that a block settles at once, one to a thread.
constexpr int kSuppressionChunk = 512;
constexpr int kLargestPanel = 8192;

struct SuppressionSizes {
  long long boxes, candidates, most_kept;
  // The rows that share one set of boxes.
  int rows_in_a_set;
  // A multiple of kSuppressionChunk.
  int panel;
  float margin;
};

// As in plan/algorithm.h.
enum RegionMode { kAverage, kLargestSample, kLargestCorner };

struct RegionSizes {
  long long regions, rows, columns, channels, samples;
};

// The threads that share one hidden unit's sums.
constexpr int kUnitThreads = 8;

// As in plan/algorithm.h.
enum Cell { kPlain, kGru, kGruResetAfterProduct, kLstm, kLstmCoupledGates };
enum Function {
  kRelu,
  kTanh,
  kSigmoid,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftsign,
  kSoftplus
};

struct Activation {
  Function function;
  float alpha, beta;
};

struct RecurrenceSizes {
  int steps, batch, directions, units;
  // The blocks that share one direction of one item.
  int sequence_blocks;
  float clip;
  bool backwards[2];
  Activation activations[2][3];
};

}  // namespace routines
