#pragma once

#include "cli/command.h"
#include "graph/graph.h"
#include "interop/polygraphy/files.h"

namespace pliant::cli {

/// What `run` does with Polygraphy's files once it has its inputs: saving them, and saving and comparing the outputs.
class PolygraphyFiles {
 public:
  static std::vector<Option> options();
  /// Whether a name given to INPUTS or to -o stands for one of these files.
  static bool is_named_so(const std::string& path);

  /// Throws if a file would overwrite another, or if --load-outputs does not hold `runs` iterations.
  PolygraphyFiles(const CommandLine& line, const Graph& graph, size_t runs);

  /// Notes one run. Returns the ways in which its outputs differ from those of --load-outputs.
  std::vector<std::string> add(const Tensors& inputs, const Tensors& outputs, double seconds);
  bool compares() const { return !expected_.empty(); }
  /// Returns the paths written.
  std::vector<std::string> save() const;
  /// Empty if they are not saved.
  const std::string& outputs_path() const { return outputs_path_; }

 private:
  std::string inputs_path_;
  std::string outputs_path_;
  double atol_;
  double rtol_;
  std::vector<std::string> output_names_;
  std::vector<Tensors> expected_;
  std::vector<Tensors> inputs_;
  std::vector<polygraphy::Iteration> outputs_;
  size_t runs_ = 0;
};

}  // namespace pliant::cli
