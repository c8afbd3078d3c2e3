#include <algorithm>
#include <mutex>

#include "api/precision.h"
#include "base/fail.h"
#include "base/text.h"
#include "graph/model_data.h"
#include "pliant/segment.h"
#include "tasks/segment/decoder.h"
#include "tasks/segment/encoder.h"
#include "tasks/segment/everything.h"
#include "tasks/segment/prompts.h"

namespace pliant {
namespace {

const Graph* find_graph(const Model& model, const std::string& name) {
  const std::vector<Graph>& graphs = model.data()->graphs;
  const auto found = std::ranges::find(graphs, name, &Graph::name);
  return found == graphs.end() ? nullptr : &*found;
}

[[noreturn]] void fail_not_sam(const Model& model, const std::string& found) {
  fail(
      "{} is not a Segment Anything model: expected a checkpoint of SAM, SlimSAM or EfficientViT-SAM, or an ONNX "
      "encoder with its decoder, but found {}",
      model.data()->source, found);
}

/// The graph called `half`, or the only one of a model that was given for that half alone.
const Graph& half_of(const Model& model, const std::string& half, bool given_apart) {
  const ModelData& data = *model.data();
  if (const auto family = data.assets.find("family"); family != data.assets.end() && family->second != "sam") {
    fail_not_sam(model, fmt::format("a '{}' model", family->second));
  }
  if (data.graphs.size() == 1) {
    if (given_apart) return data.graphs[0];
    fail_not_sam(model,
                 fmt::format("one graph, which takes {}. Name both halves of a pair, as with --encoder and --decoder",
                             describe_ports(data.graphs[0].inputs)));
  }
  if (const Graph* graph = find_graph(model, half)) return *graph;
  fail_not_sam(model, "the graphs " + quoted_list(model.graph_names()));
}

void check_is_encoded(const EncodedPicture& picture) {
  if (picture.width < 1 || picture.height < 1) fail("this picture was not encoded: get one from Segmenter::encode");
}

}  // namespace

struct Segmenter::State {
  State(const Model& first, const Model& second, bool given_apart, const EngineOptions& chosen)
      : State(first, second, trim_decoder(second, half_of(second, "decoder", given_apart)), chosen) {}

  State(const Model& first, const Model& second, TrimmedDecoder trimmed, const EngineOptions& chosen)
      : decoder_model(second),
        encoder(first, half_of(first, "encoder", true), trimmed.convention, second.data()->source, chosen),
        options(on_device(chosen, encoder.device())),
        decoder(std::move(trimmed), encoder.feature_shapes(), options) {
    if (options.keep_fp32.empty()) return;
    ModelData both{.graphs = first.data()->graphs};
    std::ranges::copy(second.data()->graphs, std::back_inserter(both.graphs));
    check_keep_fp32(both, options.keep_fp32);
  }

  static EngineOptions on_device(EngineOptions chosen, const std::string& device) {
    chosen.device = device;
    return chosen;
  }

  /// A checkpoint's decoder for previous masks is a graph of its own, compiled when first needed.
  const SamDecoder& decoder_for(const Prompt& prompt) const {
    const Graph* graph = prompt.previous ? find_graph(decoder_model, "refiner") : nullptr;
    if (graph == nullptr) return decoder;
    const std::lock_guard lock(mutex);
    if (!refiner) refiner.emplace(trim_decoder(decoder_model, *graph), encoder.feature_shapes(), options);
    return *refiner;
  }

  /// The places of the prompts that can share decoder calls.
  std::map<SamDecoder::Kind, std::vector<size_t>> group(const std::vector<Prompt>& prompts) const {
    std::map<SamDecoder::Kind, std::vector<size_t>> groups;
    for (size_t i = 0; i < prompts.size(); ++i) groups[decoder_for(prompts[i]).kind_of(prompts[i])].push_back(i);
    return groups;
  }

  /// One decoder call.
  std::vector<Mask> answer(const EncodedPicture& picture, std::span<const Prompt> prompts, bool keep_logits) const {
    const SamDecoder& used = decoder_for(prompts[0]);
    const Decoded decoded = used.decode(picture, prompts);
    std::vector<int64_t> best;
    for (const std::vector<int64_t>& candidates : decoded.candidates) {
      best.push_back(std::ranges::max(candidates, {}, [&](int64_t plane) { return decoded.scores[plane]; }));
    }
    std::vector<Mask> masks = used.trace(picture, decoded, best);
    for (size_t i = 0; keep_logits && i < masks.size(); ++i) masks[i].logits = used.plane(decoded, best[i]);
    return masks;
  }

  Model decoder_model;
  SamEncoder encoder;
  EngineOptions options;
  SamDecoder decoder;
  mutable std::mutex mutex;
  mutable std::optional<SamDecoder> refiner;
};

Segmenter::Segmenter(const Model& model, const EngineOptions& options)
    : state_(std::make_shared<const State>(model, model, /*given_apart=*/false, options)) {}

Segmenter::Segmenter(const Model& encoder, const Model& decoder, const EngineOptions& options)
    : state_(std::make_shared<const State>(encoder, decoder, /*given_apart=*/true, options)) {}

EncodedPicture Segmenter::encode(const Picture& picture) const { return state_->encoder.encode(picture); }

std::vector<Mask> Segmenter::segment(const EncodedPicture& picture, const std::vector<Prompt>& prompts,
                                     const SegmentOptions& options) const {
  check_is_encoded(picture);
  const std::vector<Prompt> fitted = fit_prompts(prompts, picture.width, picture.height);
  std::vector<Mask> masks(fitted.size());
  for (const auto& [kind, places] : state_->group(fitted)) {
    const size_t step = state_->decoder_for(fitted[places[0]]).objects_per_call(kind, places.size());
    for (size_t first = 0; first < places.size(); first += step) {
      std::vector<Prompt> together;
      for (size_t i = first; i < std::min(first + step, places.size()); ++i) together.push_back(fitted[places[i]]);
      size_t next = first;
      for (Mask& mask : state_->answer(picture, together, options.keep_logits)) masks[places[next++]] = std::move(mask);
    }
  }
  return masks;
}

std::vector<Mask> Segmenter::segment(const Picture& picture, const std::vector<Prompt>& prompts,
                                     const SegmentOptions& options) const {
  const bool none = state_->group(fit_prompts(prompts, picture.width(), picture.height())).empty();  // throws early
  return none ? std::vector<Mask>{} : segment(encode(picture), prompts, options);
}

std::vector<Mask> Segmenter::everything(const EncodedPicture& picture, const EverythingOptions& options) const {
  check_is_encoded(picture);
  return find_everything(state_->decoder, picture, options);
}

}  // namespace pliant
