#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pliant/error.h"
#include "pliant/tensor.h"

// Operators of your own. docs/plugins.md has an example of each kind.
namespace pliant {

/// A node's attributes, by name.
struct NodeAttributes {
  using Value = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                             std::vector<std::string>>;

  /// Throws if it has another type, or is absent and has no `fallback`.
  template <typename T>
  T get(const std::string& name, std::optional<T> fallback = std::nullopt) const {
    const auto found = values.find(name);
    if (found == values.end() && fallback) return *fallback;
    if (found == values.end()) throw Error(ErrorKind::kBadInput, "it lacks its attribute '" + name + "'");
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw Error(ErrorKind::kBadInput, "its attribute '" + name + "' has the wrong type");
  }

  std::map<std::string, Value> values;
};

/// Spells out one node in operators that pliant has. They take their meaning from ONNX's opset 21.
class Subgraph {
 public:
  /// A tensor of this subgraph. The default is an absent input.
  struct Value {
    int number = -1;
  };

  virtual ~Subgraph() = default;

  virtual const NodeAttributes& attributes() const = 0;
  virtual const std::vector<Value>& inputs() const = 0;
  virtual Value constant(const Tensor& tensor) = 0;
  virtual std::vector<Value> op_with_outputs(const std::string& name, size_t count, const std::vector<Value>& operands,
                                             const std::map<std::string, NodeAttributes::Value>& attributes) = 0;
  Value op(const std::string& name, const std::vector<Value>& operands,
           const std::map<std::string, NodeAttributes::Value>& attributes = {}) {
    return op_with_outputs(name, 1, operands, attributes)[0];
  }
};

/// Returns the node's outputs.
using SubgraphOperator = std::function<std::vector<Subgraph::Value>(Subgraph&)>;

/// The size of an axis, as an expression of the model's free sizes. It is valid within one call of a shape rule.
class Size {
 public:
  Size(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): a number is a size

  /// The size, if it is the same for all inputs.
  std::optional<int64_t> fixed() const { return expression_ == nullptr ? std::optional(value_) : std::nullopt; }

 private:
  friend struct SizeAccess;
  const void* expression_ = nullptr;
  int64_t value_;
};

Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator*(Size a, Size b);
/// Rounds down.
Size operator/(Size a, Size b);
Size smaller_of(Size a, Size b);
Size larger_of(Size a, Size b);

struct TensorType {
  DType type = DType::kF32;
  std::vector<Size> shape;
};

/// What a kernel's shape rule reads, and where it states the conditions that join the model's contract.
class ShapeRule {
 public:
  virtual ~ShapeRule() = default;

  virtual const NodeAttributes& attributes() const = 0;
  virtual const std::vector<TensorType>& inputs() const = 0;
  /// `demand` follows the node's name in a refusal: "needs an even width".
  virtual void require_equal(Size a, Size b, const std::string& demand) = 0;
  virtual void require_at_least(Size a, Size b, const std::string& demand) = 0;
};

/// One run of a kernel on the host.
struct KernelCall {
  const NodeAttributes& attributes;
  const std::vector<Tensor>& inputs;
  const std::vector<Tensor>& outputs;
};

/// The tensors of a node at one set of shapes.
struct KernelShapes {
  struct Array {
    DType type;
    Shape shape;
  };

  const NodeAttributes& attributes;
  std::vector<Array> inputs;
  std::vector<Array> outputs;
};

/// A kernel for pliant to compile and launch. Its parameters are a pointer for each input, one for each output, and
/// then `scalars`. A grid with no blocks is not launched.
struct CudaLaunch {
  /// CUDA C++ for NVRTC, with no includes. Each distinct text is compiled once.
  std::string source;
  /// An extern "C" __global__ function in it.
  std::string name;
  std::array<unsigned, 3> grid = {1, 1, 1};
  unsigned threads = 256;
  size_t shared_bytes = 0;
  /// As long long, or float.
  std::vector<std::variant<int64_t, float>> scalars;
};

/// Its functions may be called from several threads at once. A kernel's outputs must follow from its inputs alone.
/// It sees tensors of 16-bit floats as float32, in every precision. Any size may be 0.
struct KernelOperator {
  /// Returns the outputs' types.
  std::function<std::vector<TensorType>(ShapeRule&)> shape_rule;
  /// Fills all of the outputs, on the CPU and reference back ends.
  std::function<void(const KernelCall&)> run_on_host;
  /// Called when shapes are bound. Without it, the CUDA back end refuses the model.
  std::function<std::vector<CudaLaunch>(const KernelShapes&)> plan_for_cuda;
};

/// From now on, nodes of this type have this meaning, in every model of the process. `name` is "domain::Type", or
/// "Type" for any domain. Throws if it is taken.
void register_operator(const std::string& name, SubgraphOperator subgraph);
void register_operator(const std::string& name, KernelOperator kernel);

/// Opens a shared library, once, and calls its pliant_register_operators.
void load_plugin(const std::string& path);

}  // namespace pliant

/// What a plugin's library defines.
extern "C" __attribute__((visibility("default"))) void pliant_register_operators();
