// The files that hold models and tensors.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/element.h"
#include "formats/engine/engine_file.h"
#include "formats/engine/layout.h"
#include "formats/identify.h"
#include "formats/npy.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/safetensors.h"
#include "formats/torch/reader.h"
#include "fuzz/target.h"
#include "models/yolo/yolo.h"
#include "ops/trace.h"
#include "pliant/engine.h"
#include "shape/evaluate.h"

namespace pliant::fuzz {
namespace {

constexpr int64_t kFreeSize = 4;

void touch_all(const auto& tensors) {
  for (const auto& [name, tensor] : tensors) touch(tensor);
}

Shapes some_shapes(const Graph& graph) {
  Shapes shapes;
  for (const Port& input : graph.inputs) {
    Shape& shape = shapes[input.name];
    for (const DeclaredAxis& axis : *input.shape) shape.push_back(axis.size.value_or(kFreeSize));
  }
  return shapes;
}

void derive_contracts(const std::shared_ptr<ModelData>& model) {
  for (const Graph& graph : model->graphs) {
    touch_all(graph.weights);
    refuses([&] {
      model->verify_weights(graph);
      const Contract contract(Model(model), graph.name);
      contract.accepts(some_shapes(graph));
    });
  }
}

std::shared_ptr<ModelData> onnx_model(std::string_view bytes) {
  auto model = std::make_shared<ModelData>();
  const PipedFile piped(bytes);
  model->graphs.push_back(read_onnx(piped.path(), MappedFile::open(piped.path())));
  return model;
}

void onnx_file(std::string_view bytes) {
  derive_contracts(onnx_model(bytes));
  read_onnx_metadata(bytes);
}

/// Whether a run at `some_shapes` is short. A model may well ask for a long or an endless one.
bool is_quick(const ModelData& model) {
  constexpr int64_t kMostPoints = 2000;
  const Graph& graph = model.graphs.front();
  const std::vector<Symbol> symbols = symbols_of(graph);
  if (std::ranges::any_of(symbols, &Symbol::is_value)) return false;
  const std::vector<int64_t> sizes(symbols.size(), kFreeSize);
  const Trace traced = trace(graph, model.dims, {.hint = sizes, .lower = true});
  const auto is_small = [&](const auto& part) { return element_count(evaluate(part.shape, sizes)) <= kMostPoints; };
  return !traced.needs_stages && std::ranges::all_of(traced.plan.buffers, is_small) &&
         std::ranges::all_of(traced.plan.steps, is_small);
}

/// The reference back end checks every position that it reads or writes, where the others trust the plan.
void onnx_run(std::string_view bytes) {
  const std::shared_ptr<ModelData> model = onnx_model(bytes);
  const Graph& graph = model->graphs.front();
  if (!is_quick(*model)) return;
  const Shapes shapes = some_shapes(graph);
  if (!Contract(Model(model)).accepts(shapes)) return;
  Tensors inputs;
  for (const Port& port : graph.inputs) {
    const Tensor& input = inputs[port.name] = Tensor(port.type, shapes.at(port.name));
    for (int64_t i = 0; i < input.count(); ++i) write_integer(port.type, input.data(), i, (i + bytes.size()) % 3);
  }
  touch_all(Engine(Model(model), {.device = "reference"}).run(inputs));
}

/// The header's checksum is put right first, as whoever changed a file on purpose would do.
void engine_file(std::string_view given) {
  std::string bytes(given);
  stored::Preamble preamble{};
  if (bytes.size() >= sizeof preamble) {
    std::memcpy(&preamble, bytes.data(), sizeof preamble);
    preamble.header_checksum = stored::checksum(given.substr(sizeof preamble, preamble.header_bytes));
    std::memcpy(bytes.data(), &preamble, sizeof preamble);
  }
  const auto model = std::make_shared<ModelData>();
  read_engine("a.pliant", MappedFile::open(PipedFile(bytes).path()), *model);
  derive_contracts(model);
}

void safetensors_file(std::string_view bytes) { touch_all(read_safetensors(PipedFile(bytes).path())); }

/// A whole checkpoint, or else the pickle alone, which an archive's checksum would shield from change.
void torch_file(std::string_view bytes) {
  const auto file = MappedFile::open(PipedFile(bytes).path());
  if (torch::is_checkpoint("a.pth", file)) return touch_all(torch::read_checkpoint("a.pth", file).weights);
  const auto storage = std::make_shared<const std::string>(96, '\1');
  pickle::Reader reader(bytes);
  touch_all(torch::contents_of(reader.next(), bytes.size(), [&](std::string_view) {
              return SharedBytes{*storage, storage};
            }).weights);
}

void numpy_file(std::string_view bytes) {
  if (identify(bytes) == FileKind::kZip) return touch_all(read_npz(PipedFile(bytes).path()));
  const Tensor tensor = decode_npy(bytes, "a.npy");
  if (encode_npy(decode_npy(encode_npy(tensor), "b.npy")) != encode_npy(tensor)) throw std::logic_error("it changed");
}

/// A .cfg file is built with as many weights as its refusal of none asks for.
void darknet_files(std::string_view bytes) {
  constexpr int64_t kMostWeights = 100'000;
  if (bytes.starts_with('\0')) return touch(darknet::read_weights(PipedFile(bytes).path()));
  const std::vector<darknet::Section> sections = darknet::parse_config(bytes, "a.cfg");
  const auto model = std::make_shared<ModelData>();
  const auto build = [&](int64_t count) {
    const Tensor numbers(DType::kF32, {count});
    std::memset(numbers.data(), 0, numbers.bytes());
    model->graphs.push_back(yolo::build_from_darknet(sections, numbers, "a.weights"));
  };
  try {
    build(0);
  } catch (const Error& error) {
    constexpr std::string_view kBeforeCount = "classes, need ";
    const std::string_view message = error.what();
    const size_t at = message.find(kBeforeCount);
    int64_t count = 0;
    if (at != std::string_view::npos) std::from_chars(message.begin() + at + kBeforeCount.size(), message.end(), count);
    if (count <= 0 || count > kMostWeights) throw;
    build(count);
  }
  derive_contracts(model);
}

}  // namespace

std::vector<Target> model_targets() {
  return {{"onnx", onnx_file, true},         {"run", onnx_run, true}, {"engine", engine_file},
          {"safetensors", safetensors_file}, {"torch", torch_file},   {"npy", numpy_file},
          {"darknet", darknet_files}};
}

}  // namespace pliant::fuzz
