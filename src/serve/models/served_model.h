#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace pliant::serve {

class Endpoint;

/// One loaded version of a model.
struct ServedModel {
  std::string name;
  int64_t version = 1;
  /// One for each of its graphs.
  std::vector<std::shared_ptr<Endpoint>> endpoints;
};

}  // namespace pliant::serve
