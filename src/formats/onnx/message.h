#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace pliant::onnx {

/// Walks the fields of a protobuf message. protozero only asserts wire types; this checks them and throws Error.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// Moves to the next field, past the current one if it was not read.
  bool next();
  uint32_t field() const { return reader_.tag(); }

  int64_t integer();
  float real();
  std::string_view bytes();
  std::string text() { return std::string(bytes()); }

  /// A repeated field may be packed or not; these take both.
  void append_integers(std::vector<int64_t>& values);
  void append_reals(std::vector<float>& values);
  void append_reals(std::vector<double>& values);

 private:
  void take(protozero::pbf_wire_type type);
  template <typename T>
  void append_fixed(std::vector<T>& values);
  bool is_packed() const { return reader_.wire_type() == protozero::pbf_wire_type::length_delimited; }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

}  // namespace pliant::onnx
