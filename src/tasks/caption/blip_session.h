#pragma once

#include <array>

#include "pliant/engine.h"
#include "runtime/backend.h"
#include "tasks/caption/search.h"

namespace pliant {

/// BLIP's two engines, and the caches between them, which never leave the device. Used by one thread at a time.
class BlipSession final : public NextTokens {
 public:
  BlipSession(const Model& model, const EngineOptions& options);

  const Engine& encoder() const { return encoder_; }
  /// Encodes a batch of pictures, and starts `beams` empty texts for each, of up to `length` tokens.
  void begin(const Tensor& pixel_values, int64_t beams, int64_t length);

  void append(const Tokens& tokens, const Tokens& parents) override;
  std::span<const float> log_probabilities() override;
  Tokens likeliest() override;

 private:
  /// Steps read one cache and write the other by turns. With a context for each turn, no address changes from one of
  /// a context's steps to the next, and a GPU replays its graph as it is.
  struct Turn {
    Context context;
    Tensors inputs;
    Tensors outputs;
  };

  void lay_out(int64_t pictures, int64_t beams, int64_t slots);
  Turn& last_turn() { return turns_[(position_ + 1) % 2]; }

  EngineOptions options_;
  Model model_;
  Engine encoder_;
  Engine decoder_;
  Context encoding_;
  Tensors encoded_;
  std::array<Turn, 2> turns_;
  /// Holds all those tensors, and only grows.
  Tensor memory_;
  /// Pictures, beams and slots.
  std::array<int64_t, 3> layout_{};
  int64_t position_ = 0;
  /// Copies each step's result into the same host memory. Fresh aligned blocks would fragment the heap.
  std::shared_ptr<Backend> copier_;
  /// Empty until they are asked for.
  std::vector<float> log_probabilities_;
};

}  // namespace pliant
