#pragma once

#include <atomic>

#include "serve/models/catalog.h"
#include "serve/models/endpoint.h"
#include "serve/models/store.h"
#include "serve/worker_pool.h"

namespace pliant::serve {

/// Triton's --model-control-mode: who loads models after the start. Nobody, clients, or a watch on the repository.
enum class ControlMode { kNone, kExplicit, kPoll };

/// What the server does, whichever protocol asks. Every method may be called from several threads at once.
class Service {
 public:
  Service(const std::vector<std::string>& models, const std::vector<std::string>& repositories, ControlMode mode,
          ServingSettings settings);

  /// Loads the files that were named, and of the repositories' models `chosen` ("*" for all) in explicit mode and all
  /// otherwise. One that fails is reported, and the others go on. Throws if every one failed.
  void load_at_start(const std::vector<std::string>& chosen);
  /// Loads what has changed since the last call and unloads what has gone. One thread at a time.
  void poll();
  /// For clients. These two block, and throw a 403 unless the mode is explicit.
  void load(const std::string& name);
  void unload(const std::string& name);

  Health& health() { return health_; }
  void set_ready() { is_ready_ = true; }
  /// It is no longer ready, and requests no longer wait for others to join them.
  void begin_stopping();
  bool is_ready() const { return is_ready_ && health_.is_live(); }
  bool is_ready(const std::string& model, const std::string& version) const;

  /// The graphs of a model that has several are "MODEL.GRAPH". Hold an endpoint briefly: a load waits for it.
  std::shared_ptr<Endpoint> find(const std::string& model, const std::string& version) const;
  /// All that are loaded, or the versions of one.
  std::vector<std::shared_ptr<Endpoint>> endpoints(const std::string& model = "") const;
  std::vector<ModelState> index() const;

  /// Never blocks. It throws, or else calls `done`.
  void infer(Inference request, Done done);
  /// For work that is too long for a thread that serves connections. Throws a 503 if too much is waiting.
  void post(std::function<void()> job) { workers_.post(std::move(job)); }

 private:
  void load_and_report(const std::string& name, bool is_confined);
  void check_control() const;
  std::string stored_name(const std::string& model) const;

  ControlMode mode_;
  std::atomic<bool> is_ready_ = false;
  Health health_;
  Catalog catalog_;
  /// For `poll`: each model's files as they were last loaded, and as they were last seen.
  std::map<std::string, std::string> loaded_prints_;
  std::map<std::string, std::string> seen_prints_;
  WorkerPool workers_;
  ModelStore store_;
};

}  // namespace pliant::serve
