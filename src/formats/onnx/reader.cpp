#include "formats/onnx/reader.h"

#include <array>
#include <optional>
#include <unordered_set>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/onnx_type.h"
#include "formats/allowance.h"
#include "formats/identify.h"
#include "formats/onnx/message.h"
#include "formats/onnx/tensor_reader.h"
#include "graph/builder.h"

// The field numbers are those of onnx.proto.
namespace pliant::onnx {
namespace {

constexpr int kMostNesting = 32;
constexpr size_t kMostNodes = 1'000'000;
/// What the calls of functions may add to the file's own size, once each is spelled out.
constexpr size_t kMostCalledBytes = size_t{256} << 20;

/// The last occurrence of a nested message.
std::optional<std::string_view> find_field(std::string_view bytes, uint32_t field) {
  std::optional<std::string_view> found;
  for (Message message(bytes); message.next();) {
    if (message.field() == field) found = message.bytes();
  }
  return found;
}

DeclaredAxis read_axis(std::string_view bytes) {
  enum { kSize = 1, kName };
  DeclaredAxis axis;
  for (Message message(bytes); message.next();) {
    if (message.field() == kSize) axis.size = message.integer();
    if (message.field() == kName) axis.name = message.text();
  }
  if (axis.size && *axis.size < 0) axis.size.reset();  // some exporters write -1 for a free axis
  if (axis.name == "?") axis.name.clear();
  return axis;
}

std::vector<DeclaredAxis> read_shape(std::string_view bytes) {
  std::vector<DeclaredAxis> axes;
  for (Message message(bytes); message.next();) {
    if (message.field() == 1) axes.push_back(read_axis(message.bytes()));
    if (axes.size() > kMostAxes) fail("it has more than {} axes", kMostAxes);
  }
  // Others write 0. A free axis may be 0 too, so nothing is lost; but an empty list is meant as it stands.
  for (DeclaredAxis& axis : axes) {
    if (axis.size == 0 && axes.size() > 1) axis.size.reset();
  }
  return axes;
}

/// Outputs and the inputs of subgraphs may leave their type to be inferred.
Port read_port(std::string_view bytes, bool needs_type) {
  enum { kName = 1, kType };
  enum { kTensorType = 1 };
  enum { kElementType = 1, kShape };
  Port port{.name = std::string(find_field(bytes, kName).value_or(""))};
  try {
    const std::string_view type = find_field(bytes, kType).value_or("");
    const auto tensor_type = find_field(type, kTensorType);
    if (!tensor_type && needs_type) fail("it is not a tensor; sequences, maps and optional values are not supported");
    int64_t element = 0;
    for (Message message(tensor_type.value_or("")); message.next();) {
      if (message.field() == kElementType) element = message.integer();
      if (message.field() == kShape) port.shape = read_shape(message.bytes());
    }
    if (element != 0 || needs_type) port.type = element_type(element);
  } catch (const Error& error) {
    fail_again(error, "'{}': {}", port.name, error.what());
  }
  return port;
}

template <typename T>
Tensor list_tensor(const std::vector<T>& values) {
  return Tensor::of({static_cast<int64_t>(values.size())}, values);
}

Tensor constant_value(const Node& node) {
  if (node.outputs.size() == 1 && node.attributes.size() == 1) {
    const Attribute& value = node.attributes.begin()->second;
    if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
    if (const auto* real = std::get_if<float>(&value)) return Tensor::of<float>({}, {*real});
    if (const auto* integer = std::get_if<int64_t>(&value)) return Tensor::of<int64_t>({}, {*integer});
    if (const auto* reals = std::get_if<std::vector<float>>(&value)) return list_tensor(*reals);
    if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) return list_tensor(*integers);
  }
  fail("the Constant '{}' must have one output and one numeric value", node.name);
}

/// A FunctionProto, whose nodes are read afresh at each call.
struct Function {
  size_t bytes = 0;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string_view> nodes;
  std::vector<std::string_view> default_attributes;
};

/// By domain, name and overload.
using Functions = std::map<std::array<std::string, 3>, Function>;

/// The call whose function is being read; the default is the model's own graph.
struct Call {
  /// Sets the names of this call's values and nodes apart from those of every other.
  std::string prefix;
  /// What the caller names the function's inputs and outputs.
  std::map<std::string, std::string> arguments;
  Attributes attributes;
};

class GraphReader {
 public:
  GraphReader(TensorReader tensors, int opset, Functions functions, size_t file_bytes)
      : tensors_(std::move(tensors)),
        opset_(opset),
        functions_(std::move(functions)),
        called_bytes_(
            file_bytes + kMostCalledBytes,
            fmt::format("its functions, spelled out at each call, add more than {} MiB", kMostCalledBytes >> 20)) {}

  Graph read_graph(std::string_view bytes, int depth, const Call& call) {
    enum { kNode = 1, kName, kWeight = 5, kInput = 11, kOutput, kSparseWeight = 15 };
    check_nesting(depth);
    const std::string_view name = find_field(bytes, kName).value_or("");
    Draft draft{GraphBuilder(std::string(name.empty() ? "main" : name), opset_)};
    const auto renamed = [&](Port port) {
      port.name = rename(port.name, call);
      return port;
    };
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case kNode: add_node(draft, message.bytes(), depth, call); break;
        case kWeight: {
          NamedTensor weight = tensors_.read(message.bytes());
          draft.add_weight(rename(weight.name, call), std::move(weight.value));
          break;
        }
        case kInput: draft.builder.add_input(renamed(read_port(message.bytes(), depth == 0))); break;
        case kOutput: draft.builder.add_output(renamed(read_port(message.bytes(), false))); break;
        case kSparseWeight: fail("sparse weights are not supported");
        default: break;
      }
    }
    return std::move(draft.builder).finish(depth > 0);
  }

 private:
  struct Draft {
    GraphBuilder builder;
    std::unordered_set<std::string> weights;

    void add_weight(const std::string& name, Tensor value) {
      if (!weights.insert(name).second) fail("the weight '{}' is defined twice", name);
      builder.weight(name, std::move(value));
    }
  };

  static void check_nesting(int depth) {
    if (depth > kMostNesting) fail("its subgraphs are nested more than {} deep", kMostNesting);
  }

  void count_node() {
    if (++node_count_ > kMostNodes) fail("it has more than {} nodes", kMostNodes);
  }

  /// Counts an attribute that a function takes from its call as if it were written there. A subgraph is shared and not
  /// copied, but whatever walks the model meets it at each place.
  void count_again(const Attribute& attribute, int depth) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
            check_nesting(depth + 1);
            called_bytes_.spend(value->inputs.size() + value->outputs.size() + value->weights.size());
            for (const Node& node : value->nodes) {
              count_node();
              count_texts(node.inputs);
              count_texts(node.outputs);
              called_bytes_.spend(node.attributes.size());
              for (const auto& [name, inner] : node.attributes) count_again(inner, depth + 1);
            }
          } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
            count_texts(value);
          } else if constexpr (std::ranges::range<T>) {
            called_bytes_.spend(value.size() * sizeof value[0]);
          }
        },
        attribute);
  }

  void count_texts(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) called_bytes_.spend(sizeof(std::string) + text.size());
  }

  std::string rename(const std::string& name, const Call& call) {
    if (call.prefix.empty()) return name;
    const auto found = call.arguments.find(name);
    std::string renamed = found != call.arguments.end() ? found->second : name.empty() ? name : call.prefix + name;
    called_bytes_.spend(sizeof(std::string) + renamed.size());
    return renamed;
  }

  void add_node(Draft& draft, std::string_view bytes, int depth, const Call& call) {
    constexpr uint32_t kOverload = 8;
    Node node = read_node(bytes, depth, call);
    const auto function =
        functions_.find({node.domain, node.op, std::string(find_field(bytes, kOverload).value_or(""))});
    if (function != functions_.end()) {
      add_call(draft, std::move(node), function->second, depth + 1);
    } else if (node.op == "Constant" && node.domain.empty()) {
      Tensor value = constant_value(node);
      draft.add_weight(node.outputs.front(), std::move(value));
    } else {
      draft.builder.add_node(std::move(node));
    }
  }

  void add_call(Draft& draft, Node node, const Function& function, int depth) {
    if (depth > kMostNesting) fail("its functions are nested more than {} deep, at {}", kMostNesting, node.op);
    if (node.inputs.size() > function.inputs.size() || node.outputs.size() > function.outputs.size()) {
      fail("{} passes the function {} more inputs or outputs than it has", node.name.empty() ? "a node" : node.name,
           node.op);
    }
    called_bytes_.spend(function.bytes);
    const std::string stem = node.name.empty() ? node.op : node.name;
    const int earlier = calls_[stem]++;
    Call call{.prefix = earlier == 0 ? stem + "/" : fmt::format("{}#{}/", stem, earlier)};
    Attributes defaults;
    for (const std::string_view attribute : function.default_attributes)
      read_attribute(attribute, depth, call, defaults);
    call.attributes = std::move(node.attributes);
    call.attributes.merge(defaults);
    node.inputs.resize(function.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) call.arguments[function.inputs[i]] = node.inputs[i];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const auto [argument, is_new] = call.arguments.emplace(function.outputs[i], node.outputs[i]);
      if (!is_new) draft.builder.add_node({"", "Identity", "", {argument->second}, {node.outputs[i]}, {}});
    }
    for (const std::string_view inner : function.nodes) add_node(draft, inner, depth, call);
  }

  Node read_node(std::string_view bytes, int depth, const Call& call) {
    enum { kInput = 1, kOutput, kName, kOp, kAttribute, kDomain = 7 };
    count_node();
    called_bytes_.spend(call.prefix.size());
    Node node;
    std::vector<std::string_view> attributes;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case kInput: node.inputs.push_back(rename(message.text(), call)); break;
        case kOutput: node.outputs.push_back(rename(message.text(), call)); break;
        case kName: node.name = message.text(); break;
        case kOp: node.op = message.text(); break;
        case kAttribute: attributes.push_back(message.bytes()); break;
        case kDomain: node.domain = message.text(); break;
        default: break;
      }
    }
    if (node.op.empty()) fail("the node '{}' names no operator", node.name);
    if (!node.name.empty()) node.name.insert(0, call.prefix);
    if (is_standard_domain(node.domain)) node.domain.clear();
    try {
      for (const std::string_view attribute : attributes) read_attribute(attribute, depth, call, node.attributes);
    } catch (const Error& error) {
      if (depth > 0) throw;
      fail_again(error, "in {} ({}): {}", node.name.empty() ? "a node" : node.name, node.op, error.what());
    }
    return node;
  }

  void read_attribute(std::string_view bytes, int depth, const Call& call, Attributes& attributes) {
    enum { kName = 1, kReal, kInteger, kText, kTensor, kGraph, kReals, kIntegers, kTexts, kType = 20, kReference };
    std::string name;
    std::string reference;
    int64_t type = 0;
    std::optional<Attribute> value;
    std::vector<float> reals;
    std::vector<int64_t> integers;
    std::vector<std::string> texts;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case kName: name = message.text(); break;
        case kReference: reference = message.text(); break;
        case kType: type = message.integer(); break;
        case kReal: value = message.real(); break;
        case kInteger: value = message.integer(); break;
        case kText: value = message.text(); break;
        case kTensor: value = tensors_.read(message.bytes()).value; break;
        case kGraph: value = std::make_shared<const Graph>(read_graph(message.bytes(), depth + 1, call)); break;
        case kReals: message.append_reals(reals); break;
        case kIntegers: message.append_integers(integers); break;
        case kTexts: texts.push_back(message.text()); break;
        default: break;
      }
    }
    if (!reference.empty()) {  // to an attribute of the call, which may be absent
      const auto given = call.attributes.find(reference);
      if (given == call.attributes.end()) return;
      count_again(given->second, depth);
      attributes.insert_or_assign(name, given->second);
      return;
    }
    // A writer may leave out a zero or an empty list. The type then says which was meant: its code is one less than
    // the number of the field that holds such a value.
    const auto is = [&](int field) { return type == field - 1; };
    if (is(kReals) || !reals.empty()) value = std::move(reals);
    if (is(kIntegers) || !integers.empty()) value = std::move(integers);
    if (is(kTexts) || !texts.empty()) value = std::move(texts);
    if (!value && is(kReal)) value = 0.0F;
    if (!value && is(kInteger)) value = int64_t{0};
    if (!value && is(kText)) value = std::string();
    constexpr int64_t kTypeAttribute = 13;  // as of an empty Optional, whose type nothing needs
    if (type == kTypeAttribute) return;
    if (!value) fail("the attribute '{}' is of ONNX attribute type {}, which is not supported", name, type);
    attributes.insert_or_assign(name, std::move(*value));
  }

  TensorReader tensors_;
  int opset_;
  Functions functions_;
  Allowance called_bytes_;
  std::unordered_map<std::string, int> calls_;
  size_t node_count_ = 0;
};

/// The version in an OperatorSetIdProto, if it is that of ONNX's own operators.
std::optional<int64_t> standard_opset(std::string_view bytes) {
  enum { kDomain = 1, kVersion };
  std::optional<int64_t> version;
  for (Message message(bytes); message.next();) {
    if (message.field() == kDomain && !is_standard_domain(message.bytes())) return std::nullopt;
    if (message.field() == kVersion) version = message.integer();
  }
  return version;
}

/// Returns the version of ONNX's operators that the function is written in, if it uses any.
std::optional<int64_t> read_function(std::string_view bytes, Functions& functions) {
  enum { kName = 1, kInput = 4, kOutput, kNode = 7, kOpset = 9, kDomain, kDefaultAttribute, kOverload = 13 };
  std::array<std::string, 3> key;
  Function function{.bytes = bytes.size()};
  std::optional<int64_t> opset;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case kDomain: key[0] = message.text(); break;
      case kName: key[1] = message.text(); break;
      case kOverload: key[2] = message.text(); break;
      case kInput: function.inputs.push_back(message.text()); break;
      case kOutput: function.outputs.push_back(message.text()); break;
      case kNode: function.nodes.push_back(message.bytes()); break;
      case kDefaultAttribute: function.default_attributes.push_back(message.bytes()); break;
      case kOpset: opset = std::max(opset, standard_opset(message.bytes())); break;
      default: break;
    }
  }
  if (is_standard_domain(key[0])) key[0].clear();
  if (!functions.emplace(key, std::move(function)).second) fail("the function '{}' is defined twice", key[1]);
  return opset;
}

Graph read_model(const std::string& path, const std::shared_ptr<const MappedFile>& file) {
  enum { kGraph = 7, kOpset, kFunction = 25 };
  std::optional<std::string_view> graph;
  bool imports_opsets = false;
  std::optional<int64_t> own_opset;
  std::optional<int64_t> functions_opset;
  Functions functions;
  for (Message message(file->bytes()); message.next();) {
    if (message.field() == kGraph) graph = message.bytes();
    if (message.field() == kFunction)
      functions_opset = std::max(functions_opset, read_function(message.bytes(), functions));
    if (message.field() == kOpset) {
      imports_opsets = true;
      if (const std::optional<int64_t> version = standard_opset(message.bytes())) own_opset = version;
    }
  }
  if (!graph) fail("it holds no graph, so it is truncated or is not a model");
  if (!imports_opsets) fail("it names no operator set, so it is probably truncated");
  // ONNX demands that a function's operators mean the same in the model's opset as in its own.
  const int64_t opset = own_opset.value_or(functions_opset.value_or(Graph{}.opset));
  if (opset < 1 || opset > 1000) fail("it is damaged: there is no operator set {}", opset);
  Graph result = GraphReader({path, file}, static_cast<int>(opset), std::move(functions), file->bytes().size())
                     .read_graph(*graph, 0, {});
  if (result.outputs.empty()) fail("its graph has no outputs");
  return result;
}

/// ONNX has no signature, but protobuf writes fields in order, and a model's first is its small format version.
bool starts_like_onnx(std::string_view bytes) { return bytes.starts_with('\x08'); }

}  // namespace
}  // namespace pliant::onnx

namespace pliant {

Graph read_onnx(const std::string& path, const std::shared_ptr<const MappedFile>& file) {
  try {
    return onnx::read_model(path, file);
  } catch (const Error& error) {
    if (!onnx::starts_like_onnx(file->bytes())) fail_wrong_kind(path, file->bytes(), "an ONNX model");
    fail_again(error, "cannot load {}: {}", path, error.what());
  }
}

}  // namespace pliant
