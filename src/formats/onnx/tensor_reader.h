#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"

namespace pliant::onnx {

constexpr size_t kMostAxes = 32;

/// Throws for a type that pliant does not have.
DType element_type(int64_t code);

struct NamedTensor {
  std::string name;
  Tensor value;
};

/// Reads the TensorProto messages of one model. Raw and external data stay where they lie, untouched.
class TensorReader {
 public:
  TensorReader(std::string path, std::shared_ptr<const MappedFile> file)
      : path_(std::move(path)), file_(std::move(file)) {}

  NamedTensor read(std::string_view message);

 private:
  Tensor read_external(DType type, const Shape& shape, const std::map<std::string, std::string>& entries);

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  std::map<std::string, std::shared_ptr<const MappedFile>> external_files_;
};

}  // namespace pliant::onnx
