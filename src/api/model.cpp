#include "pliant/model.h"

#include "formats/onnx/reader.h"
#include "graph/model_data.h"

namespace pliant {

Model Model::load(const std::string& source) {
  auto data = std::make_shared<ModelData>();
  data->source = source;
  data->graphs.push_back(read_onnx(source, MappedFile::open(source)));
  return Model(std::move(data));
}

std::vector<std::string> Model::graph_names() const {
  std::vector<std::string> names;
  for (const Graph& graph : data_->graphs) names.push_back(graph.name);
  return names;
}

}  // namespace pliant
