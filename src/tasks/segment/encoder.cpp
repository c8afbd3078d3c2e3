#include "tasks/segment/encoder.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "formats/checkpoint.h"
#include "graph/model_data.h"
#include "plan/faults.h"
#include "tasks/segment/frame.h"

namespace pliant {
namespace {

Port picture_input(const Graph& graph, const std::string& source) {
  const size_t rank = graph.inputs.size() == 1 && graph.inputs[0].shape ? graph.inputs[0].shape->size() : 0;
  if ((rank != 3 && rank != 4) || declared_size(graph.inputs[0], rank == 3 ? 2 : 1).value_or(3) != 3) {
    fail("{} is not a Segment Anything encoder: expected one input of Nx3xSxS or HxWx3, but found {}", source,
         describe_ports(graph.inputs));
  }
  return graph.inputs[0];
}

EngineOptions for_graph(EngineOptions options, const Graph& graph) {
  options.graph = graph.name;
  return options;
}

bool accepts(const Port& port, DType type, const Shape& shape) {
  if (port.type != type || (port.shape && port.shape->size() != shape.size())) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (declared_size(port, axis).value_or(shape[axis]) != shape[axis]) return false;
  }
  return true;
}

}  // namespace

SamEncoder::SamEncoder(const Model& model, const Graph& graph, const Convention& decoder,
                       const std::string& decoder_source, EngineOptions options)
    : model_(model),
      options_(for_graph(std::move(options), graph)),
      input_(picture_input(graph, model.data()->source)),
      prepares_itself_(input_.shape->size() == 3),
      stretches_(decoder.stretches),
      side_(
          static_cast<int>(std::min<int64_t>(declared_size(input_, 3).value_or(decoder.frame), Picture::kLongestSide))),
      engine_(std::make_shared<DeviceEngine>(model, options_)),
      feed_(engine_->engine(),
            {.resampling = stretches_ ? Resampling::kTorchBilinear : Resampling::kPillowBilinear,
             .normalisation = prepares_itself_ || !is_float(input_.type)
                                  ? Normalisation::scaling(1)
                                  : Normalisation::from(image_processor_config(model.data()->assets)),
             .channels_last = prepares_itself_,
             .type = input_.type}) {
  options_.device = engine_->engine().device();  // "auto" is settled once
  match_features(graph, decoder, decoder_source);
}

void SamEncoder::match_features(const Graph& graph, const Convention& decoder, const std::string& decoder_source) {
  const std::string& source = model_.data()->source;
  const Shape pixels = prepares_itself_ ? Shape{side_, side_, 3} : Shape{1, 3, side_, side_};
  Shapes outputs;
  try {
    outputs = engine_->engine().prepare({{input_.name, pixels}}).outputs;
  } catch (const ShapeError& error) {
    fail("expected the encoder in {} to take a square of {} pixels, but {}", source, side_, error.what());
  }
  std::vector<Port> given = graph.outputs;
  for (Port& port : given) {
    port.shape.emplace();
    for (const int64_t size : outputs.at(port.name)) port.shape->push_back({size});
  }
  for (const Port& wanted : decoder.features) {
    const bool is_only = given.size() == 1 && decoder.features.size() == 1;
    const auto found = is_only ? given.begin() : std::ranges::find(given, wanted.name, &Port::name);
    if (found == given.end() || !accepts(wanted, found->type, outputs.at(found->name))) {
      const bool types_differ = found != given.end() && found->type != wanted.type;
      fail("the decoder does not fit the encoder: {} expects {}{}, but {} gives {}{}", decoder_source,
           describe_ports(decoder.features), types_differ ? fmt::format(" as {}", name_of(wanted.type)) : "", source,
           describe_ports(given), types_differ ? fmt::format(" as {}", name_of(found->type)) : "");
    }
    features_.emplace_back(found->name, wanted.name);
    feature_shapes_[wanted.name] = outputs.at(found->name);
  }
}

// The trained EfficientViT-SAM L2 and XL have activations beyond fp16's range.
Tensors SamEncoder::run(const Tensor& pixels) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const DeviceEngine> engine = engine_;
  lock.unlock();
  try {
    return engine->run({{input_.name, pixels}});
  } catch (const OverflowError&) {
    if (options_.precision != Precision::kAuto) throw;
  }
  lock.lock();
  if (engine_ == engine) {
    log(LogLevel::kWarning, "the encoder overflows in fp16, so it runs in fp32 from here on; bf16 may be faster");
    EngineOptions wide = options_;
    wide.precision = Precision::kFp32;
    engine_ = std::make_shared<DeviceEngine>(model_, wide);
  }
  lock.unlock();
  return run(pixels);
}

EncodedPicture SamEncoder::encode(const Picture& picture) const {
  log(LogLevel::kInfo, "encoder call: a picture of {}x{} on {}", picture.width(), picture.height(), device());
  const Frame frame(picture.width(), picture.height(), side_, stretches_);
  const int width = frame.scaled_width();
  const int height = frame.scaled_height();
  const Tensors outputs = run(prepares_itself_ ? feed_(picture, {width, height}).reshaped({height, width, 3})
                                               : feed_(picture, {width, height, side_, side_}));
  EncodedPicture encoded{picture.width(), picture.height(), outputs.at(features_[0].first)};
  for (const auto& [output, input] : std::span(features_).subspan(1)) encoded.more_features[input] = outputs.at(output);
  return encoded;
}

}  // namespace pliant
