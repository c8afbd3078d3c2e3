#include "tasks/caption/blip_session.h"

#include <algorithm>
#include <bit>

#include "base/onnx_type.h"
#include "base/parallel.h"
#include "base/rounding.h"
#include "graph/model_data.h"
#include "models/blip/blip.h"

namespace pliant {
namespace {

/// Caches come in few lengths, so that few shapes are ever prepared.
constexpr uint64_t kLeastSlots = 32;
constexpr size_t kAlignment = 256;

bool is_cache(const Port& port) {
  return port.name.starts_with("cross.") || port.name.starts_with("past.") || port.name.starts_with("present.");
}

void rename_value(Graph& graph, const std::string& from, const std::string& to) {
  for (Node& node : graph.nodes) {
    std::ranges::replace(node.inputs, from, to);
    std::ranges::replace(node.outputs, from, to);
  }
}

/// Inputs and outputs keep their declared types, and in fp32 every step would round all the caches again.
void declare_caches_as(Graph& graph, DType type) {
  for (Port& port : graph.inputs) {
    if (is_cache(port)) port.type = type;
  }
  for (Port& port : graph.outputs) {
    if (!is_cache(port)) continue;
    const std::string wide = port.name + ".float32";
    rename_value(graph, port.name, wide);
    graph.nodes.push_back({wide, "Cast", "", {wide}, {port.name}, {{"to", onnx_type_code(type)}}});
    port.type = type;
  }
}

Model for_precision(const Model& model, Precision precision) {
  if (precision == Precision::kFp32) return model;
  auto data = std::make_shared<ModelData>(*model.data());
  for (Graph& graph : data->graphs)
    declare_caches_as(graph, precision == Precision::kFp16 ? DType::kF16 : DType::kBF16);
  data->verify_weights = [original = model.data()](const Graph& graph) {
    original->verify_weights(original->graph(graph.name));
  };
  return Model(std::move(data));
}

/// The graphs depend on the precision, so "auto" is settled before there is an engine.
EngineOptions settled(EngineOptions options) {
  options.device = open_backend(options.device, options.threads)->name();
  if (options.precision == Precision::kAuto) {
    options.precision = options.device.starts_with("cuda") ? Precision::kFp16 : Precision::kFp32;
  }
  return options;
}

Engine engine_for(const Model& model, EngineOptions options, const std::string& graph) {
  options.graph = graph;
  return Engine(model, options);
}

}  // namespace

BlipSession::BlipSession(const Model& model, const EngineOptions& options)
    : options_(settled(options)),
      model_(for_precision(model, options_.precision)),
      encoder_(engine_for(model_, options_, "encoder")),
      decoder_(engine_for(model_, options_, "decoder")),
      encoding_(encoder_),
      turns_{Turn{Context(decoder_)}, Turn{Context(decoder_)}},
      copier_(open_backend(options_.device.starts_with("cuda") ? options_.device : "reference")) {}

void BlipSession::lay_out(int64_t pictures, int64_t beams, int64_t slots) {
  const Graph& decoder = model_.data()->graph("decoder");
  const int64_t rows = pictures * beams;
  Shapes shapes{{"input_ids", {pictures, beams}}, {"parents", {rows}}, {"position", {1}}};
  for (const Port& port : decoder.inputs) {
    if (!is_cache(port)) continue;
    const auto size = [&](size_t axis) { return port.shape.value().at(axis).size.value_or(slots); };
    shapes[port.name] = {port.name.starts_with("cross.") ? pictures : rows, size(1), size(2), size(3)};
  }
  const Graph& encoder = model_.data()->graph("encoder");
  const int64_t side = blip::image_size(encoder);
  std::array<Shapes, 2> results;
  run_in_parallel(results.size(), [&](size_t i) {  // the first time, each packs weights and compiles kernels
    results[i] =
        (i == 0 ? encoder_.prepare({{"pixel_values", {pictures, 3, side, side}}}) : decoder_.prepare(shapes)).outputs;
  });

  // Once to learn the size, and once with the memory.
  const auto place_all = [&](bool has_memory) {
    size_t end = 0;
    const auto place = [&](const Graph& graph, const Shapes& sizes, Tensors& tensors) {
      for (const Port& port : graph.outputs) {
        const Shape& shape = sizes.at(port.name);
        char* data = has_memory ? static_cast<char*>(memory_.data()) + end : nullptr;
        if (has_memory) tensors[port.name] = Tensor(port.type, shape, data, nullptr, memory_.location());
        end += round_up(element_count(shape) * size_of(port.type), kAlignment);
      }
    };
    place(encoder, results[0], encoded_);
    for (Turn& turn : turns_) place(decoder, results[1], turn.outputs);
    return end;
  };
  layout_ = {};  // in case there is no room
  if (const size_t bytes = place_all(false); bytes > memory_.bytes()) {
    memory_ = {};
    memory_ = decoder_.allocate(DType::kU8, {static_cast<int64_t>(bytes)});
  }
  place_all(true);

  for (const Port& port : decoder.inputs) {
    for (size_t turn = 0; turn < turns_.size() && is_cache(port); ++turn) {
      const std::string present = "present" + port.name.substr(port.name.find('.'));
      turns_[turn].inputs[port.name] =
          port.name.starts_with("cross.") ? encoded_.at(port.name) : turns_[1 - turn].outputs.at(present);
    }
  }
  layout_ = {pictures, beams, slots};
}

void BlipSession::begin(const Tensor& pixel_values, int64_t beams, int64_t length) {
  const int64_t pictures = pixel_values.shape().at(0);
  const auto slots = static_cast<int64_t>(std::max(std::bit_ceil(static_cast<uint64_t>(length)), kLeastSlots));
  if (layout_ != std::array{pictures, beams, slots}) lay_out(pictures, beams, slots);
  encoding_.enqueue({{"pixel_values", pixel_values}}, encoded_);
  encoding_.synchronize();
  position_ = 0;
}

void BlipSession::append(const Tokens& tokens, const Tokens& parents) {
  Turn& turn = turns_[position_ % 2];
  turn.inputs["input_ids"] = Tensor::of({layout_[0], layout_[1]}, tokens);
  turn.inputs["parents"] = Tensor::of({std::ssize(parents)}, parents);
  turn.inputs["position"] = Tensor::of<int64_t>({1}, {position_});
  turn.context.enqueue(turn.inputs, turn.outputs);
  turn.context.synchronize();
  log_probabilities_.clear();
  ++position_;
}

std::span<const float> BlipSession::log_probabilities() {
  if (log_probabilities_.empty()) {
    const Tensor& result = last_turn().outputs.at("log_probs");
    log_probabilities_.resize(result.count());
    copier_->copy(log_probabilities_.data(), result.data(), result.bytes());
  }
  return log_probabilities_;
}

Tokens BlipSession::likeliest() {
  const Tensor ids = decoder_.to_host(last_turn().outputs.at("best_ids"));
  return {ids.values<int64_t>().begin(), ids.values<int64_t>().end()};
}

}  // namespace pliant
