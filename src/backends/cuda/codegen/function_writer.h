#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/codegen/lanes.h"

namespace pliant::cuda {

/// What the functions of one generated struct share.
class StructWriter {
 public:
  StructWriter(const Space& space, const Lanes& lanes);

  const Space& space() const { return space_; }
  const Lanes& lanes() const { return lanes_; }
  ArgumentList& arguments() { return arguments_; }
  bool is_quick(int instruction) const { return quick_[static_cast<size_t>(instruction)]; }
  /// A field that holds `dim`, always the same one for the same `owner` and `role`.
  std::string size_field(Dim dim, Dim owner, size_t role);

  void add(const std::string& text) { members_ += text; }
  /// Adds a type that holds the bits of `loads`, and a function that returns one. `prologue` defines `at`, if
  /// `parameters` do not.
  void add_loader(const std::string& type, const std::string& function, const std::string& parameters,
                  const std::string& prologue, const std::vector<int>& loads);
  /// The struct's whole definition.
  std::string text(const std::string& name) const;

 private:
  const Space& space_;
  const Lanes& lanes_;
  ArgumentList arguments_;
  std::vector<bool> quick_;
  std::map<std::pair<const DimNode*, size_t>, std::string> size_fields_;
  std::string members_;
};

/// Writes the statements of one function, each value once and only when it is needed. The function has a Point `at`.
/// Expressions for values that change between lanes use the lane's number `l`.
class FunctionWriter {
 public:
  explicit FunctionWriter(StructWriter& owner) : owner_(owner), space_(owner.space()), lanes_(owner.lanes()) {}

  /// Says that an instruction's value is at hand as `expression`.
  void provide(int instruction, std::string expression) { values_[instruction] = std::move(expression); }
  /// Says that `loads` are at hand in a variable of a loader's type.
  void provide_loads(const std::string& variable, const std::vector<int>& loads);

  std::string value(int instruction);
  /// In each lane, or else in the first.
  std::string index(Dim dim, bool each_lane);
  /// Loads an instruction's bits into `target`.
  void load(int instruction, const std::string& target);
  void store(size_t write);
  /// Sets the indices of `axes` in `at` from the variable `item`, in which the first of them runs fastest.
  void unravel(const std::string& item, const std::vector<std::pair<size_t, Dim>>& axes);
  /// The quotient and the remainder of a number that is not negative.
  std::pair<std::string, std::string> divide(const std::string& number, Dim divisor);

  void line(const std::string& statement) { text_ += "    " + statement + "\n"; }
  /// The function's definition.
  std::string finish(const std::string& signature) const;

 private:
  std::string define(const std::string& type, const std::string& expression, bool each_lane);
  std::string derive_value(int instruction);
  std::string derive_index(Dim dim, bool each_lane);
  std::string sum_text(Dim dim, bool each_lane);
  std::string quotient_text(const std::string& number, bool may_be_negative, Dim divisor, bool each_lane);
  std::string operand(Dim owner, size_t number, bool each_lane);
  std::string position(Dim dim, int indirect, bool each_lane);
  std::string condition(Dim guard, bool each_lane);
  std::string first_lane(int instruction);

  StructWriter& owner_;
  const Space& space_;
  const Lanes& lanes_;
  std::unordered_map<int, std::string> values_;
  std::array<std::unordered_map<Dim, std::string>, 2> indices_;  // by `each_lane`
  int variables_ = 0;
  std::string text_;
};

}  // namespace pliant::cuda
