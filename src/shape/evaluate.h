#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "shape/dim.h"

namespace pliant {

/// The value of one Dim. `symbols` and `indices` are by id.
int64_t evaluate(Dim dim, std::span<const int64_t> symbols, std::span<const int64_t> indices = {});
std::vector<int64_t> evaluate(const Dims& dims, std::span<const int64_t> symbols);

/// Many Dims as one straight-line program in which each shared part is evaluated once. Build it once, run it often.
class DimProgram {
 public:
  /// Returns the slot that will hold `dim`'s value.
  size_t add(Dim dim);
  size_t size() const { return code_.size(); }

  /// Fills `slots`, which must have size() elements.
  void run(std::span<const int64_t> symbols, std::span<const int64_t> indices, std::span<int64_t> slots) const;

 private:
  struct Instruction {
    Dim dim;
    size_t first_operand = 0;
  };
  std::vector<Instruction> code_;
  std::vector<uint32_t> operands_;
  std::unordered_map<Dim, size_t> slots_;
};

}  // namespace pliant
