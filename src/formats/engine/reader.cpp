#include <atomic>
#include <cstring>

#include "base/fail.h"
#include "base/fail_again.h"
#include "formats/allowance.h"
#include "formats/engine/engine_file.h"
#include "formats/engine/header_generated.h"
#include "formats/engine/layout.h"
#include "graph/builder.h"

namespace pliant {
namespace {

/// Enough for the 32 levels of subgraphs that an ONNX file may have, at three tables each.
constexpr uint32_t kDeepestTables = 3 * 32 + 8;
constexpr std::string_view kCure = "copy it again, or make it again with 'pliant build'";

using Strings = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

/// The blocks of a file, and which of them have been verified. It may be used from several threads.
class Blocks {
 public:
  Blocks(std::string path, std::shared_ptr<const MappedFile> file, const stored::Header& header, std::string_view data)
      : path_(std::move(path)), file_(std::move(file)), blocks_(header.blocks()->size()) {
    for (uint32_t i = 0; i < blocks_.size(); ++i) {
      const stored::Block& block = *header.blocks()->Get(i);
      if (block.offset() > data.size() || block.bytes() > data.size() - block.offset()) {
        fail("{} is damaged: a weight lies past its end; {}", path_, kCure);
      }
      blocks_[i].bytes = data.substr(block.offset(), block.bytes());
      blocks_[i].checksum = block.checksum();
    }
  }

  Tensor tensor(const stored::Tensor& tensor, Shape shape) {
    if (tensor.block() >= blocks_.size()) fail("a weight is in block {} of {}", tensor.block(), blocks_.size());
    const DType type = stored::type_from_number(tensor.type());
    Block& block = blocks_[tensor.block()];
    block.has_integers = block.has_integers || type == DType::kI64 || type == DType::kI32;
    return file_->tensor(type, std::move(shape), block.bytes);
  }

  /// Whether a contract may read the block.
  bool may_set_sizes(uint32_t index) const {
    return blocks_[index].has_integers || blocks_[index].bytes.size() <= stored::kSmallBlock;
  }

  void verify(uint32_t index, const std::string& name) {
    Block& block = blocks_[index];
    if (block.verified) return;
    if (stored::checksum(block.bytes) != block.checksum) {
      fail("{} is damaged: the weight '{}' does not match its checksum; {}", path_, name, kCure);
    }
    block.verified = true;
  }

 private:
  struct Block {
    std::string_view bytes;
    uint64_t checksum = 0;
    bool has_integers = false;
    std::atomic<bool> verified = false;
  };

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  std::vector<Block> blocks_;
};

/// The blocks that a graph and its subgraphs read, each with the name of one tensor in it.
using BlockNames = std::map<uint32_t, std::string>;

/// Takes text and lists out of a header. Any number of its tables may point at one list, though the writer's never do.
class Copier {
 public:
  explicit Copier(size_t header_bytes) : bytes_(2 * header_bytes, "it is damaged: its header repeats its own parts") {}

  std::string text(const flatbuffers::String* source) {
    bytes_.spend(sizeof(flatbuffers::uoffset_t) + source->size());
    return source->str();
  }

  std::vector<std::string> texts(const Strings* strings) {
    std::vector<std::string> result;
    if (strings == nullptr) return result;
    for (const flatbuffers::String* source : *strings) result.push_back(text(source));
    return result;
  }

  /// The verifier does not see to it that numbers of 8 bytes are aligned.
  template <typename T>
  std::vector<T> numbers(const flatbuffers::Vector<T>* values) {
    if (values == nullptr || values->size() == 0) return {};
    bytes_.spend(sizeof(T) * values->size());
    std::vector<T> result(values->size());
    std::memcpy(result.data(), values->Data(), sizeof(T) * result.size());
    return result;
  }

 private:
  Allowance bytes_;
};

template <typename T>
T only(std::vector<T> values, const std::string& name) {
  if (values.size() != 1) fail("the attribute '{}' has {} values instead of one", name, values.size());
  return std::move(values.front());
}

Port read_port(const stored::Port& stored_port, Copier& copy) {
  Port port{copy.text(stored_port.name()), stored::type_from_number(stored_port.type()), std::nullopt};
  if (stored_port.shape() == nullptr) return port;
  port.shape.emplace();
  for (const stored::Axis* axis : *stored_port.shape()) {
    if (axis->size().value_or(0) < 0) fail("'{}' has an axis of negative size", port.name);
    port.shape->push_back({axis->size(), copy.text(axis->name())});
  }
  return port;
}

class GraphReader {
 public:
  GraphReader(Blocks& blocks, BlockNames& used, Copier& copy) : blocks_(blocks), used_(used), copy_(copy) {}

  Graph graph(const stored::Graph& source, bool nested) {
    GraphBuilder builder(copy_.text(source.name()), source.opset());
    for (const stored::Port* input : *source.inputs()) {
      if (!nested && input->shape() == nullptr) fail("the input '{}' has no shape", input->name()->str());
      builder.add_input(read_port(*input, copy_));
    }
    for (const stored::Port* output : *source.outputs()) builder.add_output(read_port(*output, copy_));
    for (const stored::Weight* weight : *source.weights()) {
      const std::string name = copy_.text(weight->name());
      builder.weight(name, tensor(*weight->value(), name));
    }
    for (const stored::Node* item : *source.nodes()) builder.add_node(node(*item));
    return std::move(builder).finish(nested);
  }

 private:
  Tensor tensor(const stored::Tensor& source, const std::string& name) {
    used_.emplace(source.block(), name);
    return blocks_.tensor(source, copy_.numbers(source.shape()));
  }

  Node node(const stored::Node& source) {
    Node result{copy_.text(source.name()),    copy_.text(source.op()),       copy_.text(source.domain()),
                copy_.texts(source.inputs()), copy_.texts(source.outputs()), {}};
    for (const stored::Attribute* item : *source.attributes()) {
      const std::string key = copy_.text(item->name());
      result.attributes.emplace(key, attribute(*item, result.name + "." + key));
    }
    return result;
  }

  Attribute attribute(const stored::Attribute& source, const std::string& name) {
    using Kind = stored::AttributeKind;
    switch (source.kind()) {
      case Kind::Int: return only(copy_.numbers(source.ints()), name);
      case Kind::Ints: return copy_.numbers(source.ints());
      case Kind::Float: return only(copy_.numbers(source.floats()), name);
      case Kind::Floats: return copy_.numbers(source.floats());
      case Kind::String: return only(copy_.texts(source.strings()), name);
      case Kind::Strings: return copy_.texts(source.strings());
      case Kind::Tensor:
        if (source.tensor() != nullptr) return tensor(*source.tensor(), name);
        break;
      case Kind::Graph:
        if (source.graph() != nullptr) return std::make_shared<const Graph>(graph(*source.graph(), true));
        break;
      case Kind::Undefined: break;
    }
    fail("the attribute '{}' has no value that this release of pliant can read", name);
  }

  Blocks& blocks_;
  BlockNames& used_;
  Copier& copy_;
};

struct Sections {
  const stored::Header* header;
  std::string_view data;
};

/// Trusts nothing until its length, its checksum and FlatBuffers' verifier vouch for it.
Sections verified_sections(const std::string& path, std::string_view bytes) {
  const auto need = [&](uint64_t start, uint64_t length, std::string_view part) {
    if (length <= bytes.size() - start) return;
    fail("{} is cut short or damaged: it ends after {} bytes, inside its {}; {}", path, bytes.size(), part, kCure);
  };
  stored::Preamble preamble{};
  need(0, sizeof preamble, "header");
  std::memcpy(&preamble, &bytes.front(), sizeof preamble);
  if (preamble.format > stored::kFormat) {
    fail(
        "{} is an engine of format {}, and this pliant reads up to format {}: update pliant, or build the engine "
        "again with this release",
        path, preamble.format, stored::kFormat);
  }
  need(sizeof preamble, preamble.header_bytes, "header");
  const std::string_view header = bytes.substr(sizeof preamble, preamble.header_bytes);
  if (preamble.format == 0 || header.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      stored::checksum(header) != preamble.header_checksum) {
    fail("{} is damaged: its header does not match its checksum; {}", path, kCure);
  }
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof preamble;
  flatbuffers::Verifier verifier(start, header.size(), kDeepestTables, static_cast<uint32_t>(header.size() / 4));
  if (!stored::VerifyHeaderBuffer(verifier)) fail("{} is damaged: its header is malformed; {}", path, kCure);

  const size_t header_end = sizeof preamble + header.size();
  const Sections sections{stored::GetHeader(start), bytes.substr(header_end)};
  if (const Strings* features = sections.header->features(); features != nullptr && features->size() > 0) {
    fail("{} uses the feature '{}', which needs a later release of pliant", path, features->Get(0)->str());
  }
  need(header_end, sections.header->data_bytes(), "weights");
  if (const uint64_t extra = sections.data.size() - sections.header->data_bytes(); extra != 0) {
    fail("{} is damaged: {} bytes follow its end; {}", path, extra, kCure);
  }
  return sections;
}

}  // namespace

void read_engine(const std::string& path, const std::shared_ptr<const MappedFile>& file, ModelData& model) {
  const auto [header, data] = verified_sections(path, file->bytes());
  const auto blocks = std::make_shared<Blocks>(path, file, *header, data);
  std::map<std::string, BlockNames> used;
  Copier copy(file->bytes().size() - data.size());
  try {
    if (header->graphs()->size() == 0) fail("it holds no graph");
    for (const stored::Graph* graph : *header->graphs()) {
      model.graphs.push_back(GraphReader(*blocks, used[graph->name()->str()], copy).graph(*graph, false));
    }
    for (const stored::Asset* asset : *header->assets()) {
      const std::vector<uint8_t> contents = copy.numbers(asset->contents());
      model.assets[copy.text(asset->name())].assign(contents.begin(), contents.end());
    }
  } catch (const Error& error) {
    fail_again(error, "cannot load {}: {}", path, error.what());
  }

  for (const auto& [graph, names] : used) {
    for (const auto& [index, name] : names) {
      if (blocks->may_set_sizes(index)) blocks->verify(index, name);
    }
  }
  model.verify_weights = [blocks, used = std::move(used)](const Graph& graph) {
    for (const auto& [index, name] : used.at(graph.name)) blocks->verify(index, name);
  };
}

}  // namespace pliant
