#pragma once

#include <string>
#include <unordered_map>

#include "interop/export/editing.h"
#include "ops/trace.h"

namespace pliant::interop {

/// Adds nodes that compute Dims, as int64 tensors with one axis. It uses only operators that TensorRT 8 can apply to
/// shape tensors, and computes nothing twice.
class SizeWriter {
 public:
  SizeWriter(Graph& graph, FreshNames& fresh) : graph_(graph), fresh_(fresh) {}

  /// Says that `name` is in the graph by now, so that sizes may be read from its shape.
  void offer_shape(const std::string& name, const TracedValue& value);
  /// The same for the elements of a tensor of integers.
  void offer_elements(const std::string& name, const TracedValue& value);

  /// Steps in floating point are never written again, so a Dim that has any must have been offered.
  bool can_write(Dim dim);
  /// Adds the nodes that make `name`, a scalar or a list of integers.
  void write(const std::string& name, const TracedValue& value);

 private:
  struct Source {
    std::string name;
    const TracedValue* value = nullptr;
    int64_t index = 0;
    bool is_axis = false;
  };

  std::string op(const std::string& op, const std::vector<std::string>& inputs, const char* key = nullptr,
                 int64_t attribute = 0);
  std::string constant(const std::vector<int64_t>& values, bool is_scalar = false);
  std::string list(const Dims& sizes);
  std::string size(Dim dim);
  std::string read(const Source& source);
  std::string compute(Dim dim);
  std::string sum(Dim dim);
  std::string quotient(Dim a, Dim b);
  std::string where_less(const std::string& a, const std::string& b, const std::string& then,
                         const std::string& otherwise);
  std::string where_equal(Dim a, Dim b, Dim then, Dim otherwise);

  Graph& graph_;
  FreshNames& fresh_;
  std::unordered_map<Dim, Source> sources_;
  std::unordered_map<Dim, std::string> written_;
  std::unordered_set<Dim> writable_;
  /// Each node and constant, by a text that says what it is.
  std::unordered_map<std::string, std::string> made_;
};

}  // namespace pliant::interop
