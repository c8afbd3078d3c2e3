#pragma once

#include <memory>
#include <mutex>

#include "pliant/segment.h"
#include "tasks/device_engine.h"
#include "tasks/picture/feed.h"
#include "tasks/segment/convention.h"

namespace pliant {

/// SAM's first half: from a picture to the features that a decoder takes.
class SamEncoder {
 public:
  /// Throws if the graph is no encoder, or does not give what the decoder takes. `decoder_source` is for that message.
  SamEncoder(const Model& model, const Graph& graph, const Convention& decoder, const std::string& decoder_source,
             EngineOptions options);

  EncodedPicture encode(const Picture& picture) const;

  /// By the decoder's names for them.
  const Shapes& feature_shapes() const { return feature_shapes_; }
  const std::string& device() const { return options_.device; }

 private:
  void match_features(const Graph& graph, const Convention& decoder, const std::string& decoder_source);
  Tensors run(const Tensor& pixels) const;

  Model model_;
  EngineOptions options_;
  Port input_;
  /// It takes [height, width, 3] bytes of any size, and normalises and pads them itself.
  bool prepares_itself_;
  bool stretches_;
  int side_;
  /// It gives way to one in fp32 if the precision was left to us, and fp16 overflows.
  mutable std::shared_ptr<const DeviceEngine> engine_;
  mutable std::mutex mutex_;
  PictureFeed feed_;
  /// The encoder's output and the decoder's input, the embeddings first.
  std::vector<std::pair<std::string, std::string>> features_;
  Shapes feature_shapes_;
};

}  // namespace pliant
