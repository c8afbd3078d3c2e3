#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "serve/models/inference.h"

// What HTTP and gRPC share in reading a request's tensors. Everything here throws a 400 that names the input.
namespace pliant::serve {

/// Of a request's inputs, outputs, parameters and sizes, each. Its elements are limited by its size alone.
constexpr size_t kMostItems = 4096;

struct InputHeader {
  std::string name;
  DType type = DType::kF32;
  Shape shape;
  size_t bytes = 0;
};

InputHeader read_header(std::string name, std::string_view datatype, Shape shape);

/// Over `bytes`, which `owner` keeps alive.
Tensor tensor_of_bytes(const InputHeader& input, std::string_view bytes, std::shared_ptr<const void> owner);

/// Elements that came as numbers, before their tensor's type is known.
class Elements {
 public:
  void add(int64_t value) { add(value < 0 ? kNegative : kNatural, static_cast<uint64_t>(value)); }
  void add(uint64_t value) { add(kNatural, value); }
  void add(double value);

  /// Throws if there are too few or too many, or one is not a value of the type.
  Tensor tensor(const InputHeader& input) const;

 private:
  enum Kind : uint8_t { kNatural, kNegative, kReal };
  void add(Kind kind, uint64_t bits) {
    kinds_.push_back(kind);
    bits_.push_back(bits);
  }
  double real_at(size_t index) const;
  uint64_t whole_at(size_t index, const InputHeader& input) const;

  std::vector<Kind> kinds_;
  std::vector<uint64_t> bits_;
};

void add_input(Inference& request, const std::string& name, Tensor tensor);

/// Takes "priority" and "timeout", and passes over the others.
void set_request_parameter(Inference& request, std::string_view name, int64_t value);
/// Throws for a tensor's parameter that would change its meaning, and that pliant does not have.
void check_tensor_parameter(std::string_view name);

}  // namespace pliant::serve
