#include "formats/onnx/writer.h"

#include <algorithm>
#include <array>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/draft_file.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/onnx_type.h"
#include "formats/onnx/message.h"

// The field numbers are those of onnx.proto.
namespace pliant {
namespace {

constexpr size_t kLargestMessage = (size_t{1} << 31) - 1;
/// Shape inference reads small constants, and only from the model's own file.
constexpr size_t kSmallestExternal = 1024;
constexpr size_t kExternalAlignment = 4096;
constexpr uint32_t kMetadataField = 14;

/// A protobuf message whose tensors are not copied: it notes where in its bytes each belongs.
class Draft {
 public:
  Draft& integer(uint32_t field, int64_t value) { return protozero::pbf_writer(bytes_).add_int64(field, value), *this; }
  Draft& real(uint32_t field, float value) { return protozero::pbf_writer(bytes_).add_float(field, value), *this; }
  Draft& text(uint32_t field, const std::string& value) {
    return protozero::pbf_writer(bytes_).add_string(field, value), *this;
  }

  Draft& borrow(uint32_t field, std::string_view data) {
    open(field, data.size());
    loans_.emplace_back(bytes_.size(), data);
    lent_ += data.size();
    return *this;
  }

  Draft& message(uint32_t field, const Draft& inner) {
    open(field, inner.size());
    for (const auto& [place, data] : inner.loans_) loans_.emplace_back(bytes_.size() + place, data);
    bytes_ += inner.bytes_;
    lent_ += inner.lent_;
    return *this;
  }

  size_t size() const { return bytes_.size() + lent_; }

  std::vector<std::string_view> parts() const {
    std::vector<std::string_view> parts;
    size_t done = 0;
    for (const auto& [place, data] : loans_) {
      parts.insert(parts.end(), {std::string_view(bytes_).substr(done, place - done), data});
      done = place;
    }
    parts.push_back(std::string_view(bytes_).substr(done));
    return parts;
  }

 private:
  void open(uint32_t field, size_t length) {
    protozero::add_varint_to_buffer(&bytes_,
                                    field << 3U | static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&bytes_, length);
  }

  std::string bytes_;
  std::vector<std::pair<size_t, std::string_view>> loans_;
  size_t lent_ = 0;
};

Draft key_and_value(const std::string& key, const std::string& value) { return Draft().text(1, key).text(2, value); }

Draft port_message(const Port& port) {
  enum { kSize = 1, kName };
  Draft tensor_type = Draft().integer(1, onnx_type_code(port.type));
  if (port.shape) {
    Draft shape;
    for (const DeclaredAxis& axis : *port.shape) {
      shape.message(1, axis.size           ? Draft().integer(kSize, *axis.size)
                       : axis.name.empty() ? Draft()
                                           : Draft().text(kName, axis.name));
    }
    tensor_type.message(2, shape);
  }
  return Draft().text(1, port.name).message(2, Draft().message(1, tensor_type));
}

/// The oldest version of the file format that has the opset, and lets weights stay out of the inputs.
int64_t format_version(int opset) {
  constexpr std::array kFirstOpsets{10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 + std::ranges::count_if(kFirstOpsets, [&](int first) { return opset >= first; });
}

class ModelWriter {
 public:
  /// With a `data_file`, which is named from the model's folder, large weights go there.
  explicit ModelWriter(std::string data_file = "") : data_file_(std::move(data_file)) {}

  Draft model(const Graph& graph, const OnnxExtras& extras) {
    enum { kVersion = 1, kProducer, kGraph = 7, kOpset };
    Draft model = Draft().integer(kVersion, format_version(graph.opset)).text(kProducer, "pliant");
    model.message(kGraph, graph_message(graph, extras.annotations));
    model.message(kOpset, Draft().text(1, "").integer(2, graph.opset));
    for (const std::string& domain : domains_) model.message(kOpset, Draft().text(1, domain).integer(2, 1));
    for (const auto& [key, value] : extras.metadata) model.message(kMetadataField, key_and_value(key, value));
    return model;
  }

  const std::vector<std::string_view>& external_parts() const { return external_parts_; }

 private:
  Draft graph_message(const Graph& graph, const std::vector<Port>& annotations) {
    enum { kNode = 1, kName, kWeight = 5, kInput = 11, kOutput, kAnnotation };
    Draft message;
    for (const Node& node : graph.nodes) message.message(kNode, node_message(node));
    message.text(kName, graph.name.empty() ? "main" : graph.name);
    // Sorted, so that one model always gives the same bytes.
    for (const auto& [name, weight] : std::map<std::string, Tensor>(graph.weights.begin(), graph.weights.end())) {
      message.message(kWeight, tensor_message(name, weight));
    }
    for (const Port& port : graph.inputs) message.message(kInput, port_message(port));
    for (const Port& port : graph.outputs) message.message(kOutput, port_message(port));
    for (const Port& port : annotations) message.message(kAnnotation, port_message(port));
    return message;
  }

  Draft node_message(const Node& node) {
    enum { kInput = 1, kOutput, kName, kOp, kAttribute, kDomain = 7 };
    Draft message;
    for (const std::string& input : node.inputs) message.text(kInput, input);
    for (const std::string& output : node.outputs) message.text(kOutput, output);
    message.text(kName, node.name).text(kOp, node.op);
    for (const auto& [name, value] : node.attributes) message.message(kAttribute, attribute_message(name, value));
    if (!node.domain.empty()) message.text(kDomain, *domains_.insert(node.domain).first);
    return message;
  }

  Draft attribute_message(const std::string& name, const Attribute& value) {
    enum : uint32_t { kName = 1, kReal, kInteger, kText, kTensor, kGraph, kReals, kIntegers, kTexts, kType = 20 };
    constexpr std::array kFields{kInteger, kReal, kText, kTensor, kIntegers, kReals, kTexts, kGraph};
    static_assert(kFields.size() == std::variant_size_v<Attribute>);
    const uint32_t field = kFields[value.index()];
    Draft message = Draft().text(kName, name);
    const auto add = [&]<typename T>(const T& item) {
      if constexpr (std::is_same_v<T, int64_t>) message.integer(field, item);
      if constexpr (std::is_same_v<T, float>) message.real(field, item);
      if constexpr (std::is_same_v<T, std::string>) message.text(field, item);
      if constexpr (std::is_same_v<T, Tensor>) message.message(field, tensor_message("", item));
      if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) message.message(field, graph_message(*item, {}));
    };
    std::visit(
        [&](const auto& held) {
          if constexpr (
              requires { held.get_allocator(); } && !requires { held.c_str(); }) {
            std::ranges::for_each(held, add);
          } else {
            add(held);
          }
        },
        value);
    // A type's code is one less than the number of the field that holds such a value.
    return message.integer(kType, field - 1);
  }

  Draft tensor_message(const std::string& name, const Tensor& tensor) {
    enum { kDims = 1, kType, kName = 8, kRaw, kExternal = 13, kPlace };
    Draft message;
    for (const int64_t size : tensor.shape()) message.integer(kDims, size);
    message.integer(kType, onnx_type_code(tensor.type())).text(kName, name);
    const std::string_view data(static_cast<const char*>(tensor.data()), tensor.bytes());
    if (data_file_.empty() || data.size() < kSmallestExternal) return message.borrow(kRaw, data);

    static const std::string kPadding(kExternalAlignment, '\0');
    const size_t gap = (kExternalAlignment - external_bytes_ % kExternalAlignment) % kExternalAlignment;
    external_parts_.insert(external_parts_.end(), {std::string_view(kPadding).substr(0, gap), data});
    message.message(kExternal, key_and_value("location", data_file_));
    message.message(kExternal, key_and_value("offset", std::to_string(external_bytes_ + gap)));
    message.message(kExternal, key_and_value("length", std::to_string(data.size())));
    external_bytes_ += gap + data.size();
    return message.integer(kPlace, 1);
  }

  std::string data_file_;
  std::vector<std::string_view> external_parts_;
  size_t external_bytes_ = 0;
  std::set<std::string> domains_;
};

}  // namespace

std::string write_onnx(const std::string& path, const Graph& graph, const OnnxExtras& extras) {
  if (is_folder(path)) fail("cannot write {}: it is a folder", path);
  if (const Draft whole = ModelWriter().model(graph, extras);
      whole.size() <= kLargestMessage && !extras.external_data) {
    DraftFile(path, whole.parts()).put_in_place();
    return "";
  }
  std::string data_path = path + ".data";
  ModelWriter writer(data_path.substr(data_path.rfind('/') + 1));
  const Draft model = writer.model(graph, extras);
  if (model.size() > kLargestMessage)
    fail("cannot write {}: its graph alone passes 2 GiB, the most that ONNX holds", path);
  if (writer.external_parts().empty()) data_path.clear();
  // Both are on the disk before either replaces its file, so a full disk never leaves an old model with new weights.
  DraftFile model_file(path, model.parts());
  if (!data_path.empty()) DraftFile(data_path, writer.external_parts()).put_in_place();
  model_file.put_in_place();
  return data_path;
}

OnnxMetadata read_onnx_metadata(std::string_view bytes) {
  OnnxMetadata metadata;
  for (onnx::Message model(bytes); model.next();) {
    if (model.field() != kMetadataField) continue;
    auto& [key, value] = metadata.emplace_back();
    for (onnx::Message entry(model.bytes()); entry.next();) {
      if (entry.field() == 1) key = entry.text();
      if (entry.field() == 2) value = entry.text();
    }
  }
  return metadata;
}

}  // namespace pliant
