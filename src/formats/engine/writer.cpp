#include <algorithm>
#include <array>
#include <cstring>

#include "base/draft_file.h"
#include "base/fail.h"
#include "formats/engine/engine_file.h"
#include "formats/engine/header_generated.h"
#include "formats/engine/layout.h"

namespace pliant {
namespace {

using flatbuffers::Offset;

constexpr std::array<char, stored::kAlignment> kZeros{};

std::string_view padding_after(uint64_t end) { return {kZeros.data(), -end % stored::kAlignment}; }

/// The distinct contents of a model's tensors. It points to them, and copies none.
class Blocks {
 public:
  struct Block {
    std::string_view bytes;
    uint64_t checksum = 0;
    uint64_t offset = 0;
  };

  uint32_t index_of(const Tensor& tensor) {
    if (tensor.location().kind != Location::kHost) fail("a weight on a GPU cannot be saved");
    const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.bytes());
    const uint64_t checksum = stored::checksum(bytes);
    std::vector<uint32_t>& alike = by_checksum_[checksum];
    for (const uint32_t index : alike) {
      if (blocks_[index].bytes == bytes) return index;
    }
    alike.push_back(static_cast<uint32_t>(blocks_.size()));
    blocks_.push_back({bytes, checksum});
    return alike.back();
  }

  /// Gives each block its offset, the small ones first.
  void lay_out() {
    for (const bool small : {true, false}) {
      for (Block& block : blocks_) {
        if ((block.bytes.size() <= stored::kSmallBlock) != small) continue;
        pieces_.push_back(padding_after(bytes_));
        block.offset = bytes_ + pieces_.back().size();
        pieces_.push_back(block.bytes);
        bytes_ = block.offset + block.bytes.size();
      }
    }
  }

  const std::vector<Block>& all() const { return blocks_; }
  /// What follows the header, padding included.
  const std::vector<std::string_view>& pieces() const { return pieces_; }
  uint64_t bytes() const { return bytes_; }

 private:
  std::vector<Block> blocks_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> by_checksum_;
  std::vector<std::string_view> pieces_;
  uint64_t bytes_ = 0;
};

/// Each part of a table is written in a statement of its own: compilers differ in the order in which they evaluate
/// arguments, and the bytes must not.
class HeaderWriter {
 public:
  explicit HeaderWriter(Blocks& blocks) : blocks_(blocks) {}

  /// Valid as long as the writer.
  std::string_view header(const ModelData& model) {
    const auto graphs = list(model.graphs, [&](const Graph& item) { return graph(item); });
    const auto assets = list(model.assets, [&](const auto& item) { return asset(item.first, item.second); });
    blocks_.lay_out();
    const auto blocks = list(blocks_.all(), [&](const Blocks::Block& block) {
      return stored::CreateBlock(out_, block.offset, block.bytes.size(), block.checksum);
    });
    out_.Finish(stored::CreateHeader(out_, {}, graphs, assets, blocks, blocks_.bytes()));
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

 private:
  template <typename Items, typename Write, typename Item = std::invoke_result_t<Write, typename Items::value_type>>
  Offset<flatbuffers::Vector<Item>> list(const Items& items, Write write) {
    std::vector<Item> written;
    written.reserve(items.size());
    for (const auto& item : items) written.push_back(write(item));
    return out_.CreateVector(written);
  }

  Offset<flatbuffers::String> text(const std::string& value) {
    make_room(value.size());
    return out_.CreateString(value);
  }

  auto texts(const std::vector<std::string>& values) {
    return list(values, [&](const std::string& value) { return text(value); });
  }

  template <typename T>
  Offset<flatbuffers::Vector<T>> numbers(const std::vector<T>& values) {
    make_room(values.size() * sizeof(T));
    return out_.CreateVector(values);
  }

  /// FlatBuffers only asserts its limit of 2 GiB.
  void make_room(size_t bytes) const {
    if (out_.GetSize() + bytes > size_t{1} << 30) fail("the model's graphs and assets exceed an engine's 1 GiB");
  }

  Offset<stored::Asset> asset(const std::string& name, const std::string& contents) {
    const auto stored_name = text(name);
    return stored::CreateAsset(out_, stored_name, numbers(std::vector<uint8_t>(contents.begin(), contents.end())));
  }

  Offset<stored::Tensor> tensor(const Tensor& value) {
    return stored::CreateTensor(out_, stored::type_number(value.type()), numbers(value.shape()),
                                blocks_.index_of(value));
  }

  Offset<stored::Port> port(const Port& value) {
    const auto name = text(value.name);
    const auto axis = [&](const DeclaredAxis& item) { return stored::CreateAxis(out_, item.size, text(item.name)); };
    return stored::CreatePort(out_, name, stored::type_number(value.type), value.shape ? list(*value.shape, axis) : 0);
  }

  Offset<stored::Attribute> attribute(const std::string& key, const Attribute& value) {
    using Kind = stored::AttributeKind;
    const auto name = text(key);
    if (const auto* one = std::get_if<int64_t>(&value))
      return stored::CreateAttribute(out_, name, Kind::Int, numbers<int64_t>({*one}));
    if (const auto* many = std::get_if<std::vector<int64_t>>(&value))
      return stored::CreateAttribute(out_, name, Kind::Ints, numbers(*many));
    if (const auto* one = std::get_if<float>(&value))
      return stored::CreateAttribute(out_, name, Kind::Float, {}, numbers<float>({*one}));
    if (const auto* many = std::get_if<std::vector<float>>(&value))
      return stored::CreateAttribute(out_, name, Kind::Floats, {}, numbers(*many));
    if (const auto* one = std::get_if<std::string>(&value))
      return stored::CreateAttribute(out_, name, Kind::String, {}, {}, texts({*one}));
    if (const auto* many = std::get_if<std::vector<std::string>>(&value))
      return stored::CreateAttribute(out_, name, Kind::Strings, {}, {}, texts(*many));
    if (const auto* one = std::get_if<Tensor>(&value))
      return stored::CreateAttribute(out_, name, Kind::Tensor, {}, {}, {}, tensor(*one));
    static_assert(std::variant_size_v<Attribute> == 8, "a new kind of attribute needs a place in header.fbs");
    const Graph& body = *std::get<std::shared_ptr<const Graph>>(value);
    return stored::CreateAttribute(out_, name, Kind::Graph, {}, {}, {}, {}, graph(body));
  }

  Offset<stored::Node> node(const Node& value) {
    const auto name = text(value.name);
    const auto op = text(value.op);
    const auto domain = text(value.domain);
    const auto inputs = texts(value.inputs);
    const auto outputs = texts(value.outputs);
    const auto attributes =
        list(value.attributes, [&](const auto& item) { return attribute(item.first, item.second); });
    return stored::CreateNode(out_, name, op, domain, inputs, outputs, attributes);
  }

  Offset<stored::Graph> graph(const Graph& value) {
    const auto name = text(value.name);
    const auto inputs = list(value.inputs, [&](const Port& item) { return port(item); });
    const auto outputs = list(value.outputs, [&](const Port& item) { return port(item); });
    const auto nodes = list(value.nodes, [&](const Node& item) { return node(item); });
    const std::map<std::string, Tensor> sorted(value.weights.begin(), value.weights.end());
    const auto weights = list(sorted, [&](const auto& item) {
      const auto weight_name = text(item.first);
      return stored::CreateWeight(out_, weight_name, tensor(item.second));
    });
    return stored::CreateGraph(out_, name, value.opset, inputs, outputs, nodes, weights);
  }

  Blocks& blocks_;
  flatbuffers::FlatBufferBuilder out_;
};

/// The pieces are valid only while `use` runs.
void with_pieces(const ModelData& model, const std::function<void(std::span<const std::string_view>)>& use) {
  // Damaged weights must not be given fresh checksums.
  for (const Graph& graph : model.graphs) model.verify_weights(graph);

  Blocks blocks;
  std::string header(HeaderWriter(blocks).header(model));
  header += padding_after(sizeof(stored::Preamble) + header.size());
  stored::Preamble preamble{{}, stored::kFormat, header.size(), stored::checksum(header)};
  std::ranges::copy(stored::kMagic, preamble.magic);

  std::vector<std::string_view> pieces{{reinterpret_cast<const char*>(&preamble), sizeof preamble}, header};
  pieces.insert(pieces.end(), blocks.pieces().begin(), blocks.pieces().end());
  use(pieces);
}

}  // namespace

void write_engine(const std::string& path, const ModelData& model) {
  with_pieces(model, [&](std::span<const std::string_view> pieces) { DraftFile(path, pieces).put_in_place(); });
}

std::string encode_engine(const ModelData& model) {
  std::string bytes;
  with_pieces(model, [&](std::span<const std::string_view> pieces) {
    size_t size = 0;
    for (const std::string_view piece : pieces) size += piece.size();
    bytes.reserve(size);
    for (const std::string_view piece : pieces) bytes += piece;
  });
  return bytes;
}

}  // namespace pliant
