#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/tensor.h"

// What Triton's config.pbtxt says of a model. The names are Triton's.
namespace pliant::serve {

/// KServe's spelling: "FP32". A config has "TYPE_" before it.
std::string_view datatype_name(DType type);
std::optional<DType> datatype_named(std::string_view name);

struct TensorConfig {
  std::string name;
  /// What clients send or get.
  std::optional<DType> type;
  /// Neither has the batch axis. `reshape` is what the model sees.
  Shape dims;
  std::optional<Shape> reshape;
  std::string format = "FORMAT_NONE";
  bool is_shape_tensor = false;
  std::string label_filename;
  /// That file's lines.
  std::vector<std::string> labels;
};

struct DynamicBatching {
  std::vector<int64_t> preferred_batch_size;
  uint64_t priority_levels = 0;
  uint64_t default_priority_level = 0;
  /// 0 leaves these three to the server.
  std::chrono::microseconds max_queue_delay{0};
  size_t max_queue_size = 0;
  std::chrono::microseconds timeout{0};
};

struct InstanceGroup {
  std::string kind = "KIND_AUTO";
  int count = 1;
  std::vector<int64_t> gpus;
};

struct ModelConfig {
  /// With no versions listed, the `latest` few are served.
  struct VersionPolicy {
    size_t latest = 1;
    std::vector<int64_t> versions;
  };

  std::string name;
  std::string default_model_filename;
  VersionPolicy version_policy;
  std::optional<int64_t> max_batch_size;
  std::vector<TensorConfig> inputs;
  std::vector<TensorConfig> outputs;
  std::optional<DynamicBatching> dynamic_batching;
  std::vector<InstanceGroup> instance_groups;
  std::map<std::string, std::string> parameters;
  /// Settings that it has and pliant passes over, though they change what clients see.
  std::vector<std::string> unheeded;

  /// Whether it leaves the shapes, and with them batching, to the model.
  bool leaves_shapes_open() const { return !max_batch_size && inputs.empty() && outputs.empty(); }
};

/// Throws, naming the line, for a mistake or for something that pliant cannot serve.
ModelConfig read_config(std::string_view text);

}  // namespace pliant::serve
