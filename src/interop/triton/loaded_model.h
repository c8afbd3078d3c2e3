#pragma once

#include <mutex>

#include "interop/triton/config.h"
#include "interop/triton/host.h"
#include "pliant/engine.h"

namespace pliant::triton {

Settings backend_settings(TritonBackend* backend);

/// One version of a model in Triton's repository, with what its instances share.
class LoadedModel {
 public:
  /// Completes the model's config if Triton asks for that, and throws if the two do not fit.
  explicit LoadedModel(TritonModel* handle);

  /// Whether axis 0 of every tensor counts the request's rows.
  bool has_batches() const { return config_.max_batch_size > 0; }
  bool joins_requests() const { return has_batches() && can_join_; }

  /// Triton has no scalars, and gives each as a list of one.
  void restore_scalars(Tensors& inputs) const;

  /// Instances on one device share its weights.
  Engine engine_for(TritonInstance* instance);

 private:
  ModelConfig config_;
  EngineOptions options_;
  Model model_;
  bool can_join_ = false;
  std::mutex mutex_;
  std::map<std::string, Engine> engines_;
};

}  // namespace pliant::triton
