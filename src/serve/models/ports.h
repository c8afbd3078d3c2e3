#pragma once

#include "pliant/contract.h"
#include "serve/models/config.h"
#include "serve/models/inference.h"

namespace pliant::serve {

/// A graph's inputs and outputs as its clients see them, which a config may reshape, narrow or give other types.
class Ports {
 public:
  /// Fills in what `config` leaves out. `usual_batch` is its max_batch_size if it has none and the rows are on axis 0.
  Ports(ModelConfig config, const Description& description, int64_t usual_batch);

  const ModelConfig& config() const { return config_; }
  bool has_batch_axis() const { return *config_.max_batch_size > 0; }
  /// With the batch axis, and -1 for any size.
  Shape whole_shape(const TensorConfig& tensor) const;

  /// These throw a 400. The first is quick, and the others need it to have passed.
  void check_names_and_types(const Inference& request) const;
  Tensors model_inputs(const Tensors& inputs) const;
  /// For shapes that the config refuses, where it has stated any.
  void check_shapes(const Tensors& inputs) const;

  std::vector<Output> client_outputs(const Tensors& outputs, const std::vector<WantedOutput>& wanted) const;

 private:
  void check_shape(const TensorConfig& port, const Shape& shape) const;
  /// `shape` fits `from`. Its batch and its free sizes carry over to `to`.
  Shape reshaped(const Shape& shape, const Shape& from, const Shape& to) const;

  ModelConfig config_;
  bool states_shapes_;
  std::map<std::string, DType> model_types_;
};

}  // namespace pliant::serve
