#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plan/op.h"
#include "pliant/plugin.h"

// What a Routine can do. "Numbers" are float32, float64 or int64, and "reals" the first two. Positions and counts are
// int64. Any size may be 0. Each algorithm gives the same result on every run.
namespace pliant {

/// A stable sort of each row, of which the first K positions are kept. NaN is the largest number.
///   keys [..., N] numbers  ->  order [..., K], with K <= N
/// With a second operand, only the keys that it marks take part. They are counted, and `order` ends in zeros.
///   keys, wanted [..., N] bool  ->  order, counts [...]
struct Sort {
  bool descending = false;
};

/// Each element of a row is combined with all those before it, by kAdd or kMul.
///   [..., N] numbers  ->  the same
struct Scan {
  Op combine = Op::kAdd;
};

/// Row u of `updates` goes to row positions[u] of a copy of `base`, for each u in turn. It replaces that row, or is
/// combined with it by kAdd, kMul, kMin or kMax. The positions must be in range.
///   base [R, W] numbers, positions [U], updates [U, W]  ->  [R, W]
struct Scatter {
  std::optional<Op> combine;
};

/// Greedy suppression. A row's candidates are its first min(count, K) boxes in `order`. One is kept unless its
/// intersection over union with a kept box of its own label exceeds `threshold`, until min(limit, L) are kept.
///   boxes [B, 1 or C, N, kBoxFields] float32, order [B, C, K], counts [B, C], threshold [1] float32, limit [1]
///   ->  kept [B, C, L], which ends in zeros, and its counts [B, C]
struct Suppression {
  enum Field { kLeft, kTop, kRight, kBottom, kArea, kLabel, kBoxFields };
  /// Added to each side of an intersection: 1 where coordinates number whole pixels.
  float margin = 0;
};

/// The part of a recurrent layer that depends on the step before, with ONNX's order of gates. G is 1, 3 or 4 gates.
/// Item b has min(lengths[b], T) steps. The rest of its outputs are 0, as is its last state if it has none.
///   inputs [T, B, D, G * H] reals, already projected; weights [D, G * H, H]; biases [D, G * H]; lengths [B];
///   first state [2, D, B, H], hidden then cell; peepholes [D, 3 * H]
///   ->  outputs [T, D, B, H], last state [2, D, B, H]
struct Recurrence {
  enum Cell { kPlain, kGru, kGruResetAfterProduct, kLstm, kLstmCoupledGates };

  struct Activation {
    enum Kind {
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
    Kind kind = kTanh;
    float alpha = 0;
    float beta = 0;
  };

  struct Direction {
    bool backwards = false;
    /// ONNX's f, g and h.
    std::array<Activation, 3> activations;
  };

  int gates() const { return cell == kPlain ? 1 : cell < kLstm ? 3 : 4; }

  Cell cell = kPlain;
  std::vector<Direction> directions;
  /// The gates' sums are held to this size. It may be infinite.
  float clip = 0;
};

///   [..., N, N] reals  ->  [...]
struct Determinant {};

/// RoiAlign. Each bin of a region pools a grid of bilinear samples. One more than a pixel outside the map is 0.
///   pixels [P, C] reals; planes [R, 3]: the height and width of the region's map, and its first pixel;
///   frames [R, 4] float32: the region's top and left, and a bin's height and width  ->  [R, rows, columns, C]
struct RegionPooling {
  /// The last is ONNX's "max": the largest of any sample's four weighted corners.
  enum Mode { kAverage, kLargestSample, kLargestCorner };
  Mode mode = kAverage;
  /// Along each side of a bin; 0 for one in each pixel that it spans.
  int64_t samples = 0;
};

/// The same bits, as another type of 4 or 8 bytes.
struct BitCopy {};

/// Logs a line for each row of its one operand, counts [rows, stages]. It has no results, and is never dropped.
struct Report {
  std::string subject;
  std::vector<std::string> stages;
};

/// A kernel that a user has registered, over any tensors but 16-bit floats.
struct UserKernel {
  std::string name;
  std::shared_ptr<const KernelOperator> definition;
  NodeAttributes attributes;
};

struct Algorithm {
  std::variant<Sort, Scan, Scatter, Suppression, Recurrence, Determinant, RegionPooling, BitCopy, Report, UserKernel>
      kind;
};

/// "Sort", "Scan" and so on, or the name of a user's operator.
std::string name_of(const Algorithm& algorithm);

}  // namespace pliant
