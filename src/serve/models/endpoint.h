#pragma once

#include "base/recent_cache.h"
#include "serve/health.h"
#include "serve/models/placement.h"
#include "serve/models/ports.h"

namespace pliant {
struct Trace;
}

namespace pliant::serve {

/// One graph of one version of a model: what a KServe client calls a model. It admits requests and queues them.
class Endpoint {
 public:
  /// `config` has been checked against `contract`, and holds the endpoint's name.
  Endpoint(Contract contract, ModelConfig config, int64_t version, std::vector<Placement> placements,
           const ServingSettings& settings, Health& health);

  const std::string& name() const { return ports_->config().name; }
  const std::string& version() const { return version_; }
  const Ports& ports() const { return *ports_; }
  const Description& description() const { return description_; }
  /// Null if requests are never joined.
  const BatchPolicy* batching() const { return input_axes_.empty() ? nullptr : &policy_; }
  Statistics statistics() const { return batcher_->statistics(); }
  void hurry() { batcher_->hurry(); }
  /// "2 instances on cpu in fp32, batches of up to 32"
  std::string summary() const;

  /// Queues the request, or throws its refusal. Shapes that are new may take long to judge and to compile for: unless
  /// it `may_block`, it then returns false and has done nothing.
  bool submit(const Inference& request, const Done& done, bool may_block);

 private:
  /// What follows from a request's shapes.
  struct Admitted {
    std::exception_ptr refusal;
    size_t bytes = 0;
    int64_t rows = 1;
    /// Its shapes but for the rows. Empty if it must run by itself.
    std::string join_key;
  };

  void choose_batching(const ModelConfig& config);
  void warm_up() const;
  Values values_of(const Tensors& inputs) const;
  Admitted admit(const Tensors& sent, const Tensors& inputs) const;
  std::string join_key(const Tensors& inputs, int64_t rows) const;
  Job job_for(const Inference& request, Tensors inputs, const Admitted& admitted, const Done& done) const;

  Contract contract_;
  Description description_;
  std::string version_;
  std::vector<Placement> placements_;
  Health& health_;
  BatchPolicy policy_;
  BatchAxes input_axes_;
  BatchAxes output_axes_;
  /// The trace for which those are proved.
  std::shared_ptr<const Trace> proved_;
  std::optional<Ports> ports_;
  RecentCache<std::string, Admitted> admitted_;
  std::optional<Batcher> batcher_;
};

}  // namespace pliant::serve
