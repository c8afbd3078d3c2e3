#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "serve/models/config.h"

// A request to run a model and its answer, whichever protocol carries them.
namespace pliant::serve {

struct WantedOutput {
  std::string name;
  /// If above 0, the answer is that many of the best classes in place of the scores.
  int64_t classes = 0;
};

struct Inference {
  std::string model;
  /// Empty for the latest.
  std::string version;
  Tensors inputs;
  /// Empty for all.
  std::vector<WantedOutput> outputs;
  /// 0 leaves these two to the model.
  uint64_t priority = 0;
  std::chrono::microseconds timeout{0};
};

struct Output {
  std::string name;
  Shape shape;
  Tensor tensor;
  /// For classes, which are BYTES: "score:index", or "score:index:label". `tensor` then has them as they are sent.
  std::optional<std::vector<std::string>> texts;

  std::string_view datatype() const { return texts ? "BYTES" : datatype_name(tensor.type()); }
};

struct Answer {
  std::string model;
  std::string version;
  std::vector<Output> outputs;
};

/// Called once, from any thread, with the answer or an error. It must neither throw nor block.
using Done = std::function<void(Answer, std::exception_ptr)>;

}  // namespace pliant::serve
