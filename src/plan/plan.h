#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plan/expr.h"
#include "pliant/tensor.h"
#include "shape/dim.h"

// A Plan is a list of steps over dense buffers, free of concrete sizes. Each step walks an iteration space, may compute
// one heavy primitive at each point, and stores scalar expressions. So an epilogue is just a step's stores.
namespace pliant {

enum class BufferRole : uint8_t { kTemporary, kInput, kOutput, kConstant };

/// A dense row-major array.
struct Buffer {
  BufferRole role = BufferRole::kTemporary;
  /// How elements are stored. An fp16 plan has kF16 here for most temporaries, and for the weights of its products.
  DType type = DType::kF32;
  Dims shape;
  /// A constant's elements, on the host and not always aligned. They may be wider than `type`: round them on use.
  Tensor data;
  std::string name;
};

/// Elements of a buffer at offset + sum of index[k] * strides[k]. A stride may be 0.
struct View {
  BufferId buffer = -1;
  Dim offset;
  Dims shape;
  Dims strides;
  bool operator==(const View&) const = default;
};

/// No heavy primitive: the stores say it all. Only a Map's expressions may hold reductions.
struct Map {
  bool operator==(const Map&) const = default;
};

/// The step's shape is [batch..., M, N], with any number of batch axes. A product with one matrix `b` has none.
/// One of each operand's last two strides is 1. The operands are reals, and their types may differ.
struct MatMul {
  View a;  // [batch..., M, K]
  View b;  // [batch..., K, N]
  bool operator==(const MatMul&) const = default;
};

/// Channels last, with two or three spatial axes. The step's shape is [N, spatial..., O].
struct Conv {
  View input;    // [N, spatial..., C], dense from offset 0
  View weights;  // [O, kernel..., C / groups], of constant shape; any strides if they are a constant, else dense
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Dims pads_before;
  Dims pads_after;
  int64_t groups = 1;
  bool operator==(const Conv&) const = default;
};

/// Queries and keys lie on one height x width grid, and each score gains
///   q . rows[query's y - key's y + height - 1] + q . columns[query's x - key's x + width - 1]
/// with q not scaled. The tables are constants.
struct RelativePositions {
  int64_t height = 0;
  int64_t width = 0;
  BufferId rows = -1;     // [2 * height - 1, D]
  BufferId columns = -1;  // [2 * width - 1, D]
  bool operator==(const RelativePositions&) const = default;
};

/// softmax(scale * q k' + bias + relative positions) v. The step's shape is [batch..., queries, Dv], with at most
/// kMostAttentionBatchAxes batch axes. D and Dv are constants, and the last stride of q, k and v is 1.
/// The step has one store: the plain result, unguarded, at an affine position whose last stride is 1.
struct Attention {
  View q;  // [batch..., queries, D]
  View k;  // [batch..., keys, D]
  View v;  // [batch..., keys, Dv]
  float scale = 1;
  std::optional<View> bias;  // [batch..., queries, keys]
  std::optional<RelativePositions> positions;
  bool operator==(const Attention&) const = default;
};
constexpr size_t kMostAttentionBatchAxes = 4;

struct Algorithm;

/// Work on whole buffers that no point can do by itself, such as sorting: see algorithm.h. The step has no shape and no
/// stores, and fills all of `results`. Passes leave it, and the layout of its buffers, as they are.
struct Routine {
  std::shared_ptr<const Algorithm> algorithm;
  std::vector<BufferId> operands;
  std::vector<BufferId> results;
  bool operator==(const Routine&) const = default;
};

using Primitive = std::variant<Map, MatMul, Conv, Attention, Routine>;

/// Writes `value` where the load `place` would read, unless its guard is false. In a step with reductions, a place that
/// does not depend on the last axis is written once a row, even if the row is empty.
struct Store {
  Expr place;
  Expr value;
};

struct Step {
  Primitive primitive;
  /// The iteration space. Expressions use DimPool::indices of it.
  Dims shape;
  std::vector<Store> stores;
  /// The names of the graph's nodes that it came from, the main one first.
  std::vector<std::string> nodes;
};

/// Steps run in order. A step never reads a buffer that it writes; several steps may write one buffer.
struct Plan {
  std::shared_ptr<DimPool> dims;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// In the order of the graph's own.
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;

  Buffer& buffer(BufferId id) { return buffers[static_cast<size_t>(id)]; }
  const Buffer& buffer(BufferId id) const { return buffers[static_cast<size_t>(id)]; }
  BufferId add_temporary(DType type, Dims shape, std::string name = "");
  BufferId add_constant(Tensor data, std::string name = "");

  Expr load(BufferId id, Dims indices, Dim guard = 1) const;
  View dense_view(BufferId id) const;
  /// Where a load reads, in elements, leaving out any part that depends on data.
  Dim position(const Expr& load) const;
};

/// The views that a step's primitive reads.
std::vector<View*> views_of(Primitive& primitive);
std::vector<const View*> views_of(const Primitive& primitive);
/// The expressions that a step evaluates: its stores' values, and the parts of their places that depend on data.
std::vector<Expr> expressions_of(const Step& step);
/// Each buffer once.
std::vector<BufferId> buffers_read(const Step& step);
std::vector<BufferId> buffers_written(const Step& step);
bool has_reduction(const Step& step);

/// The element of `view` at `indices`, as a position in its buffer.
Dim position_in(const View& view, const Dims& indices);

/// Moves a step's epilogue to a Map of its own, for a kernel that cannot take it. The first step returned stores its
/// plain result densely in a new temporary of `type`.
std::pair<Step, Step> split_epilogue(Plan& plan, const Step& step, DType type);

std::string to_string(const Plan& plan, const Step& step);
std::string to_string(const Plan& plan);
/// Throws if the plan breaks a rule stated in this file.
void verify(const Plan& plan);

}  // namespace pliant
