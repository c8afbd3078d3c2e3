#include "fuzz/protobuf_mutator.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <limits>
#include <protozero/varint.hpp>

namespace pliant::fuzz {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr size_t kMostSeenFields = 256;
constexpr size_t kMostSeenPaths = 1024;

std::string varint(uint64_t value) {
  std::string bytes;
  protozero::write_varint(std::back_inserter(bytes), value);
  return bytes;
}

}  // namespace

std::optional<std::vector<ProtobufMutator::Field>> ProtobufMutator::fields_of(std::string_view message) {
  std::vector<Field> fields;
  const char* end = message.data() + message.size();
  try {
    for (const char* at = end - message.size(); at != end;) {
      const uint64_t key = protozero::decode_varint(&at, end);
      const uint64_t type = key % 8;
      if (key < 8 || (type > kDelimited && type != kFixed32)) return std::nullopt;
      const uint64_t number = type == kVarint || type == kDelimited ? protozero::decode_varint(&at, end) : 0;
      const uint64_t length = type == kDelimited ? number : type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
      if (length > static_cast<uint64_t>(end - at)) return std::nullopt;
      fields.push_back({key, type == kVarint ? varint(number) : std::string(at, length)});
      at += length;
    }
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  return fields;
}

std::string ProtobufMutator::encoded(const std::vector<Field>& fields) {
  std::string bytes;
  for (const auto& [key, value] : fields) {
    bytes += varint(key) + (key % 8 == kDelimited ? varint(value.size()) : "") + value;
  }
  return bytes;
}

int64_t ProtobufMutator::edge_number() {
  if (below(2) == 0) return static_cast<int64_t>(below(24)) - 5;
  constexpr int kBits[] = {8, 16, 24, 31, 32, 48, 62, 63};
  const uint64_t near_power = (uint64_t{1} << kBits[below(std::size(kBits))]) - below(2);
  return static_cast<int64_t>(below(3) == 0 ? -near_power : near_power);
}

std::string ProtobufMutator::changed_data(std::string bytes) {
  const auto put = [&](auto value) {
    if (bytes.empty() || bytes.size() % sizeof value != 0) return false;
    std::memcpy(&bytes[below(bytes.size() / sizeof value) * sizeof value], &value, sizeof value);
    return true;
  };
  using Limits = std::numeric_limits<float>;
  constexpr float kReals[] = {0, -1, 0.5F, 1e-30F, 3e9F, 1e19F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  if (below(3) != 0 && put(edge_number())) return bytes;
  if (below(3) != 0 && put(kReals[below(std::size(kReals))])) return bytes;
  const size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
  return bytes;
}

std::string ProtobufMutator::changed(std::string_view bytes, Path path) {
  std::vector<Field> fields = fields_of(bytes).value_or(std::vector<Field>());
  if (fields.empty()) return changed_data(std::string(bytes));

  if (seen_.size() == kMostSeenPaths) seen_.clear();
  std::vector<Field>& seen = seen_[path];
  (seen.size() < kMostSeenFields ? seen.emplace_back() : seen[below(seen.size())]) = fields[below(fields.size())];
  const Field other = seen[below(seen.size())];

  // A changed name mostly just leaves a value undefined, and the outer levels hold little but what is nested in them.
  const auto is_dull = [&](const Field& field) {
    if (field.key % 8 != kDelimited) return path.empty();
    return std::ranges::all_of(field.value, [](char byte) { return byte >= ' '; }) ||
           (path.empty() && field.value.size() < 8);
  };
  auto field = fields.begin() + below(fields.size());
  for (int tries = 0; tries < 4 && is_dull(*field); ++tries) field = fields.begin() + below(fields.size());
  switch (below(path.size() < 2 ? 40 : 12)) {
    case 0: fields.erase(field); break;
    case 1: fields.insert(field, Field(*field)); break;
    case 2: fields.push_back(other); break;
    case 3:
    case 4: {
      const auto alike = std::ranges::find(fields, other.key, &Field::key);
      *(field->key == other.key || alike == fields.end() ? field : alike) = other;
      break;
    }
    default:
      path.push_back(field->key);
      if (field->key % 8 == kVarint) {
        field->value = varint(edge_number());
      } else if (field->key % 8 == kDelimited) {
        field->value = changed(field->value, std::move(path));
      } else {
        const size_t width = field->value.size();
        field->value = changed_data(field->value);
        field->value.resize(width);
      }
  }
  return encoded(fields);
}

std::string ProtobufMutator::mutate(std::string_view message, unsigned seed) {
  random_.seed(seed);
  return changed(message, {});
}

}  // namespace pliant::fuzz
