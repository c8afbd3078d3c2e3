#pragma once

#include <string>
#include <utility>
#include <vector>

#include "pliant/tensor.h"

// The JSON files of `polygraphy run`'s --save-inputs and --save-outputs.
namespace pliant::polygraphy {

/// One run's results.
struct Iteration {
  /// In the graph's order.
  std::vector<std::pair<std::string, Tensor>> outputs;
  double seconds = 0;
};

/// These two read a file, or a folder with a file for each iteration. They give at least one iteration.
std::vector<Tensors> read_inputs(const std::string& path);
/// Those of the first runner, where the file has several.
std::vector<Tensors> read_outputs(const std::string& path);

void write_inputs(const std::string& path, const std::vector<Tensors>& iterations);
void write_outputs(const std::string& path, const std::vector<Iteration>& iterations);

}  // namespace pliant::polygraphy
