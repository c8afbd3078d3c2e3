#include "interop/onnxruntime/host_graph.h"

#include <algorithm>

#include "base/fail.h"
#include "base/onnx_type.h"
#include "base/text.h"
#include "graph/builder.h"

namespace pliant::ort {
namespace {

using ValueList = std::vector<const OrtValueInfo*>;

ValueList inputs_of(const OrtNode* node) { return ask_list(api().Node_GetNumInputs, api().Node_GetInputs, node); }
ValueList outputs_of(const OrtNode* node) { return ask_list(api().Node_GetNumOutputs, api().Node_GetOutputs, node); }
ValueList captures_of(const OrtNode* node) {
  return ask_list(api().Node_GetNumImplicitInputs, api().Node_GetImplicitInputs, node);
}
ValueList outputs_of(const OrtGraph* graph) {
  return ask_list(api().Graph_GetNumOutputs, api().Graph_GetOutputs, graph);
}
std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return ask_list(api().Graph_GetNumNodes, api().Graph_GetNodes, graph);
}

std::vector<std::string> names_of(const ValueList& values) {
  std::vector<std::string> names;
  for (const OrtValueInfo* value : values) names.push_back(name_of(value));
  return names;
}

int opset_of(const OrtGraph* graph) {
  std::vector<const char*> domains(ask(api().Graph_GetNumOperatorSets, graph));
  std::vector<int64_t> versions(domains.size());
  check(api().Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
  const auto standard = std::ranges::find_if(domains, is_standard_domain);
  return standard != domains.end() ? static_cast<int>(versions[standard - domains.begin()]) : Graph{}.opset;
}

/// Nothing for a sequence, a map, an optional or a value of unknown type. Throws for elements that pliant lacks.
std::optional<Port> port_of(const OrtValueInfo* value) {
  const OrtTypeInfo* type = ask(api().GetValueInfoTypeInfo, value);
  if (type == nullptr || ask(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return std::nullopt;
  const OrtTensorTypeAndShapeInfo* tensor = ask(api().CastTypeInfoToTensorInfo, type);
  const ONNXTensorElementDataType code = ask(api().GetTensorElementType, tensor);
  const std::optional<DType> element = find_onnx_type(code);
  if (!element) fail("pliant does not support {} tensors", onnx_type_name(code));
  Port port{name_of(value), *element};
  if (!api().TensorTypeAndShape_HasShape(tensor)) return port;

  const Shape sizes = ask_list(api().GetDimensionsCount, api().GetDimensions, tensor);
  const std::vector<const char*> names = ask_list(api().GetDimensionsCount, api().GetSymbolicDimensions, tensor);
  port.shape.emplace();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    port.shape->push_back(sizes[axis] >= 0 ? DeclaredAxis{sizes[axis]}
                                           : DeclaredAxis{.name = names[axis] != nullptr ? names[axis] : ""});
  }
  return port;
}

template <typename T>
std::vector<T> attribute_items(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  // With no room to write in, the call fails and says how much it needs.
  api().ReleaseStatus(api().ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<T> items(bytes / sizeof(T));
  if (bytes > 0) check(api().ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

/// Each text of the list ends in a null.
std::vector<std::string> attribute_texts(const OrtOpAttr* attribute) {
  const std::vector<char> bytes = attribute_items<char>(attribute, ORT_OP_ATTR_STRINGS);
  const std::vector<std::string_view> parts = split({bytes.data(), bytes.size()}, '\0');
  return {parts.begin(), parts.end() - 1};
}

/// Nothing for a graph, and for a type, which only an empty Optional has and nothing needs.
std::optional<Attribute> attribute_value(const OrtOpAttr* attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  api().ReleaseStatus(api().OpAttr_GetType(attribute, &type));
  switch (type) {
    case ORT_OP_ATTR_INT: return attribute_items<int64_t>(attribute, type).at(0);
    case ORT_OP_ATTR_INTS: return attribute_items<int64_t>(attribute, type);
    case ORT_OP_ATTR_FLOAT: return attribute_items<float>(attribute, type).at(0);
    case ORT_OP_ATTR_FLOATS: return attribute_items<float>(attribute, type);
    case ORT_OP_ATTR_STRINGS: return attribute_texts(attribute);
    case ORT_OP_ATTR_STRING: {
      const std::vector<char> text = attribute_items<char>(attribute, type);
      return std::string(text.begin(), text.end());
    }
    case ORT_OP_ATTR_TENSOR: {
      const std::unique_ptr<OrtValue, decltype(api().ReleaseValue)> value(
          ask(api().OpAttr_GetTensorAttributeAsOrtValue, attribute), api().ReleaseValue);
      return copy_of(view_of(value.get()));
    }
    default: return std::nullopt;
  }
}

Node bare_node(const OrtNode* handle) {
  Node node{.name = ask(api().Node_GetName, handle),
            .op = ask(api().Node_GetOperatorType, handle),
            .domain = ask(api().Node_GetDomain, handle),
            .inputs = names_of(inputs_of(handle)),
            .outputs = names_of(outputs_of(handle))};
  if (is_standard_domain(node.domain)) node.domain.clear();
  if (node.name.empty()) node.name = fmt::format("{}->{}", node.op, node.outputs.empty() ? "" : node.outputs[0]);
  return node;
}

class GraphReader {
 public:
  GraphReader(const OrtGraph* graph, Weights weights)
      : graph_(graph), weights_(weights), host_{.name = ask(api().Graph_GetName, graph), .opset = opset_of(graph)} {}

  HostGraph read() && {
    for (const OrtNode* handle : nodes_of(graph_)) host_.nodes.push_back(read_node(handle));
    for (const OrtValueInfo* output : outputs_of(graph_)) host_.outputs.insert(name_of(output));
    return std::move(host_);
  }

 private:
  HostNode read_node(const OrtNode* handle) {
    HostNode result{handle, bare_node(handle)};
    ValueList values = inputs_of(handle);
    std::ranges::copy(captures_of(handle), std::back_inserter(values));
    std::erase(values, nullptr);
    result.reads = names_of(values);
    std::ranges::copy(outputs_of(handle), std::back_inserter(values));
    try {
      for (const OrtValueInfo* value : values) note_value(value);
      result.node.attributes = attributes_of(handle);
    } catch (const Error& error) {
      result.obstacle = error.what();
    }
    return result;
  }

  void note_value(const OrtValueInfo* value) {
    const std::string name = name_of(value);
    if (name.empty() || host_.tensors.contains(name)) return;
    const std::optional<Port> port = port_of(value);
    if (!port) return;
    if (ask(api().ValueInfo_IsConstantInitializer, value)) host_.weights.emplace(name, weight_of(value));
    host_.tensors.emplace(name, *port);
  }

  Tensor weight_of(const OrtValueInfo* value) const {
    const OrtValue* held = ask(api().ValueInfo_GetInitializerValue, value);
    if (held == nullptr) fail("ONNX Runtime has no values for the weight '{}'", name_of(value));
    return weights_ == Weights::kCopied ? copy_of(view_of(held)) : view_of(held);
  }

  Attributes attributes_of(const OrtNode* handle) const {
    Attributes attributes;
    for (const OrtOpAttr* attribute : ask_list(api().Node_GetNumAttributes, api().Node_GetAttributes, handle)) {
      if (std::optional<Attribute> value = attribute_value(attribute))
        attributes.emplace(ask(api().OpAttr_GetName, attribute), std::move(*value));
    }
    std::vector<const OrtGraph*> bodies(ask(api().Node_GetNumSubgraphs, handle));
    std::vector<const char*> names(bodies.size());
    if (!bodies.empty()) check(api().Node_GetSubgraphs(handle, bodies.data(), bodies.size(), names.data()));
    for (size_t i = 0; i < bodies.size(); ++i)
      attributes.insert_or_assign(names[i], std::make_shared<const Graph>(read_body(bodies[i])));
    return attributes;
  }

  Graph read_body(const OrtGraph* body) const {
    const auto any_port = [](const OrtValueInfo* value) { return port_of(value).value_or(Port{name_of(value)}); };
    GraphBuilder builder(ask(api().Graph_GetName, body), host_.opset);
    for (const OrtValueInfo* input : ask_list(api().Graph_GetNumInputs, api().Graph_GetInputs, body))
      builder.add_input(any_port(input));
    for (const OrtValueInfo* weight : ask_list(api().Graph_GetNumInitializers, api().Graph_GetInitializers, body))
      builder.weight(name_of(weight), weight_of(weight));
    for (const OrtNode* handle : nodes_of(body)) {
      Node node = bare_node(handle);
      node.attributes = attributes_of(handle);
      builder.add_node(std::move(node));
    }
    for (const OrtValueInfo* output : outputs_of(body)) builder.add_output(any_port(output));
    return std::move(builder).finish(true);
  }

  const OrtGraph* graph_;
  Weights weights_;
  HostGraph host_;
};

}  // namespace

std::string name_of(const OrtValueInfo* value) { return value != nullptr ? ask(api().GetValueInfoName, value) : ""; }

HostGraph read_graph(const OrtGraph* graph, Weights weights) { return GraphReader(graph, weights).read(); }

Graph cut_out(const HostGraph& host, std::span<const size_t> places) {
  std::unordered_set<std::string_view> read_elsewhere(host.outputs.begin(), host.outputs.end());
  for (size_t place = 0; place < host.nodes.size(); ++place) {
    const std::vector<std::string>& reads = host.nodes[place].reads;
    if (!std::ranges::binary_search(places, place)) read_elsewhere.insert(reads.begin(), reads.end());
  }
  const auto port_named = [&](const std::string& name) {
    return host.tensors.contains(name) ? host.tensors.at(name) : Port{name};
  };

  GraphBuilder builder(host.name, host.opset);
  std::unordered_set<std::string_view> defined{""};
  for (const size_t place : places) {
    const HostNode& each = host.nodes[place];
    for (const std::string& name : each.reads) {
      if (!defined.insert(name).second) continue;
      host.weights.contains(name) ? void(builder.weight(name, host.weights.at(name)))
                                  : builder.add_input(port_named(name));
    }
    for (const std::string& name : each.node.outputs) {
      if (defined.insert(name).second && read_elsewhere.contains(name)) builder.add_output(port_named(name));
    }
    builder.add_node(each.node);
  }
  return std::move(builder).finish();
}

}  // namespace pliant::ort
