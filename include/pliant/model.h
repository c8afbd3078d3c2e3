#pragma once

#include <memory>
#include <string>
#include <vector>

namespace pliant {

struct ModelData;

/// One or more named graphs that share weights. Copies share their state.
class Model {
 public:
  /// Opens an ONNX file, an engine, a checkpoint or its folder, or a Hugging Face id.
  static Model load(const std::string& source);

  explicit Model(std::shared_ptr<const ModelData> data) : data_(std::move(data)) {}

  /// Writes an engine file, which `load` opens on any machine. A failure leaves the old file whole.
  void save(const std::string& path) const;

  std::vector<std::string> graph_names() const;
  const std::shared_ptr<const ModelData>& data() const { return data_; }

 private:
  std::shared_ptr<const ModelData> data_;
};

}  // namespace pliant
