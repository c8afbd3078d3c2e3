#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "formats/torch/contents.h"

namespace pliant::torch {

/// Whether the file is in either of torch.save's formats. Throws for a damaged zip archive.
bool is_checkpoint(const std::string& path, const std::shared_ptr<const MappedFile>& file);

/// Reads a file of torch.save, without running anything in it. The weights point into the file.
Contents read_checkpoint(const std::string& path, const std::shared_ptr<const MappedFile>& file);

}  // namespace pliant::torch
