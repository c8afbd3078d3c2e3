#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pliant/engine.h"
#include "pliant/model.h"
#include "pliant/picture.h"

namespace pliant {

struct CaptionOptions {
  static constexpr int kMostBeams = 64;

  /// The caption's first words, such as "a photograph of".
  std::string prompt;
  /// With 1, each token is the likeliest one. More keep that many captions in the running, and give the best.
  int beams = 1;
  /// Both count the tokens after the prompt.
  int min_tokens = 0;
  int max_tokens = 20;
};

/// Describes pictures with BLIP. Copies share their state; calls from several threads take turns.
class Captioner {
 public:
  static constexpr const char* kDefaultModel = "Salesforce/blip-image-captioning-large";

  explicit Captioner(const Model& model, const EngineOptions& options = {});

  /// The caption includes the prompt.
  std::string caption(const Picture& picture, const CaptionOptions& options = {}) const;
  /// A caption for each picture, of whatever size. They run as one batch, which is quicker and takes more memory.
  std::vector<std::string> caption(std::span<const Picture> pictures, const CaptionOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace pliant
