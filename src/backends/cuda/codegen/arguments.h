#pragma once

#include <string>
#include <vector>

#include "backends/cuda/codegen/space.h"
#include "backends/cuda/constants.h"

namespace pliant::cuda {

/// The name in kernels/pack.cuh of a type's format.
std::string format_of(DType storage);

/// The fields of a generated struct: the addresses and sizes that its code uses. Each method adds one if need be, and
/// returns its name. Names count up in the order of first use, so steps of one form get one source.
class ArgumentList {
 public:
  explicit ArgumentList(bool wide) : wide_(wide) {}

  std::string array(BufferId buffer, DType storage);
  std::string fault();
  /// These take a Dim with no index. `index` has the type Index.
  std::string index(Dim dim);
  std::string integer(Dim dim);
  std::string real(Dim dim);
  std::string divisor(Dim dim);

  std::string declarations() const;
  /// The struct at one shape. `result` is where kResultBuffer lies.
  Parameter bind(Sizes& sizes, Constants& constants, Pointer result = {}) const;

 private:
  enum class Kind : uint8_t { kArray, kFault, kIndex, kInteger, kReal, kDivisor };
  struct Field {
    Kind kind = Kind::kArray;
    Dim dim;
    BufferId buffer = -1;
    std::string type;
    std::string name;
  };

  std::string add(Field field);

  bool wide_;
  std::vector<Field> fields_;
};

}  // namespace pliant::cuda
