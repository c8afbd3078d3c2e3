#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

/// libFuzzer's own mutation. Returns the new size.
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

namespace pliant::fuzz {

/// Changes one field of a protobuf message and mends the lengths around it, which a change of bytes would break.
class ProtobufMutator {
 public:
  std::string mutate(std::string_view message, unsigned seed);

 private:
  struct Field {
    /// Its number and wire type.
    uint64_t key = 0;
    /// Without its length.
    std::string value;
  };
  /// The keys that lead from the outermost message to a nested one.
  using Path = std::vector<uint64_t>;

  static std::optional<std::vector<Field>> fields_of(std::string_view message);
  static std::string encoded(const std::vector<Field>& fields);

  std::string changed(std::string_view bytes, Path path);
  std::string changed_data(std::string bytes);
  int64_t edge_number();
  size_t below(size_t count) { return random_() % count; }

  std::minstd_rand random_;
  /// Fields that earlier inputs had. They give a node another's operator, attribute or shape.
  std::map<Path, std::vector<Field>> seen_;
};

}  // namespace pliant::fuzz
