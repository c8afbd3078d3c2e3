#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "graph/model_data.h"

namespace pliant {

/// Fills in `model`, whose weights then point into `file`. Large weights are not touched until `verify_weights`.
void read_engine(const std::string& path, const std::shared_ptr<const MappedFile>& file, ModelData& model);

/// Replaces `path` in one step. The bytes depend on the model's contents alone.
void write_engine(const std::string& path, const ModelData& model);
/// The same bytes, in memory.
std::string encode_engine(const ModelData& model);

}  // namespace pliant
