#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "pliant/caption.h"
#include "pliant/detect.h"
#include "serve/health.h"
#include "serve/http/router.h"
#include "serve/tasks/arguments.h"
#include "serve/tasks/embedding_cache.h"
#include "serve/worker_pool.h"

namespace pliant::serve {

/// A route whose model is absent answers 404.
struct TaskModels {
  std::optional<Segmenter> segmenter;
  std::optional<Detector> detector;
  std::optional<Captioner> captioner;
};

struct TaskSettings {
  size_t embedding_bytes = EmbeddingCache::kDefaultBytes;
  /// Past these, a request gets a 503.
  size_t max_waiting = 64;
  std::chrono::microseconds max_wait = std::chrono::seconds(30);
};

/// A picture in, and masks, boxes or a caption out.
class TaskRoutes {
 public:
  TaskRoutes(const TaskSettings& settings, Health& health);

  /// This must outlive the router.
  void add_routes(Router& router);
  /// Call it once. Until then the routes answer 503.
  void start(TaskModels models);

 private:
  using Answer = std::string (TaskRoutes::*)(const TaskArguments&);

  void add(Router& router, const std::string& path, const TaskSignature& signature, Answer answer);
  std::string embed(const TaskArguments& arguments);
  std::string segment(const TaskArguments& arguments);
  std::string detect(const TaskArguments& arguments);
  std::string caption(const TaskArguments& arguments);

  TaskSettings settings_;
  Health& health_;
  TaskModels models_;
  std::atomic<bool> is_started_ = false;
  EmbeddingCache embeddings_;
  /// Apart, so that a prompt on a kept embedding never waits behind other clients' pictures.
  WorkerPool picture_workers_;
  WorkerPool prompt_workers_;
};

}  // namespace pliant::serve
