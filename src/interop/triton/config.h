#pragma once

#include <map>
#include <string>

#include "pliant/contract.h"

// Configurations, in the JSON in which Triton hands them over.
namespace pliant::triton {

using Settings = std::map<std::string, std::string>;

/// What `--backend-config` set.
Settings read_backend_settings(const std::string& json);

struct ModelConfig {
  std::string file_name;
  int64_t max_batch_size = 0;
  Settings parameters;
};

ModelConfig read_model_config(const std::string& json);

/// Whether requests whose other axes agree may be joined along axis 0, and the outputs split along it.
bool can_join_requests(const Description& description);

/// With the inputs and outputs that it does not list. One that lists none batches up to `default_batch` rows, if
/// requests can be joined.
std::string completed_config(const std::string& json, const Description& description, int64_t default_batch);

/// Throws if the config contradicts the model. Returns the warnings.
std::vector<std::string> check_config(const std::string& json, const Contract& contract);

}  // namespace pliant::triton
