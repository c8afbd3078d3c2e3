#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "graph/graph.h"

namespace pliant {

/// The graph of an ONNX model. Its weights point into `file` and into the external data files beside `path`.
Graph read_onnx(const std::string& path, const std::shared_ptr<const MappedFile>& file);

}  // namespace pliant
