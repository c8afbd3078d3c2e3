#pragma once

#include <span>

namespace pliant::cuda {

struct EmbeddedFile {
  const char* name;
  const char* text;
};

/// The files in kernels/, as they were at build time.
std::span<const EmbeddedFile> embedded_files();

}  // namespace pliant::cuda
