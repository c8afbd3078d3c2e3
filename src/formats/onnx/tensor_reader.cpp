#include "formats/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>

#include "base/element.h"
#include "base/fail.h"
#include "base/fail_again.h"
#include "base/onnx_type.h"
#include "formats/identify.h"
#include "formats/onnx/message.h"

namespace pliant::onnx {
namespace {

namespace fs = std::filesystem;

/// The fields of a TensorProto.
struct StoredTensor {
  std::string name;
  int64_t type = 0;
  Shape shape;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  bool external = false;
  std::map<std::string, std::string> external_entries;
};

void parse_entry(std::string_view bytes, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  for (Message entry(bytes); entry.next();) {
    if (entry.field() == 1) key = entry.text();
    if (entry.field() == 2) value = entry.text();
  }
  entries[key] = value;
}

StoredTensor parse_tensor(std::string_view bytes) {
  enum { kDims = 1, kType, kFloats = 4, kInt32s, kInt64s = 7, kName, kRaw, kDoubles, kUint64s, kExternal = 13, kPlace };
  StoredTensor stored;
  for (Message message(bytes); message.next();) {
    switch (message.field()) {
      case kDims: message.append_integers(stored.shape); break;
      case kType: stored.type = message.integer(); break;
      case kFloats: message.append_reals(stored.floats); break;
      case kDoubles: message.append_reals(stored.doubles); break;
      case kInt32s:
      case kInt64s:
      case kUint64s: message.append_integers(stored.integers); break;
      case kName: stored.name = message.text(); break;
      case kRaw: stored.raw = message.bytes(); break;
      case kExternal: parse_entry(message.bytes(), stored.external_entries); break;
      case kPlace: stored.external = message.integer() == 1; break;
      default: break;
    }
  }
  return stored;
}

Tensor from_lists(DType type, const StoredTensor& stored) {
  const int64_t count = element_count(stored.shape);
  const size_t listed = type == DType::kF32   ? stored.floats.size()
                        : type == DType::kF64 ? stored.doubles.size()
                                              : stored.integers.size();
  if (static_cast<size_t>(count) != listed) {  // before any memory is taken for it
    fail("the shape {} holds {} elements, not {}", to_string(stored.shape), count, listed);
  }
  if (type == DType::kF32) return Tensor::of(stored.shape, stored.floats);
  if (type == DType::kF64) return Tensor::of(stored.shape, stored.doubles);
  Tensor tensor(type, stored.shape);
  const DType bits = is_float(type) ? DType::kU16 : type;  // 16-bit reals are listed as their bit patterns
  for (int64_t i = 0; i < count; ++i) write_integer(bits, tensor.data(), i, stored.integers[i]);
  return tensor;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// A model names its weight files, so it must not be able to name any other file on the machine. In the hub's cache
/// both the model and its weights are links into one folder, which therefore counts as the model's too.
std::string find_external_file(const std::string& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || relative.is_absolute() || *relative.begin() == "..") {
    fail("its data is said to be in '{}', which is outside the model's folder", location);
  }
  std::error_code error;
  const fs::path named_folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  if (named_folder.empty() || real_folder.empty()) fail("its data is in '{}', and the model has no folder", location);
  for (const fs::path& folder : {named_folder, real_folder}) {
    const fs::path found = fs::canonical(folder / relative, error);
    if (error) continue;
    if (!is_inside(found, named_folder) && !is_inside(found, real_folder)) {
      fail("its data file '{}' is a link to {}, outside the model's folder: copy the file in", location,
           found.string());
    }
    if (!fs::is_regular_file(found, error)) fail("its data file '{}' is not a plain file", location);
    return found.string();
  }
  fail("its external data file {} is missing: keep it beside the model", (named_folder / relative).string());
}

uint64_t number_entry(const std::map<std::string, std::string>& entries, const std::string& key, uint64_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) fail("its {} '{}' is not a byte count", key, text);
  return value;
}

}  // namespace

DType element_type(int64_t code) {
  const std::optional<DType> type = find_onnx_type(code);
  if (!type) fail("{} tensors are not supported", onnx_type_name(code));
  return *type;
}

NamedTensor TensorReader::read(std::string_view message) {
  const StoredTensor stored = parse_tensor(message);
  try {
    if (stored.shape.size() > kMostAxes) fail("it has {} axes; the limit is {}", stored.shape.size(), kMostAxes);
    const DType type = element_type(stored.type);
    if (stored.external) return {stored.name, read_external(type, stored.shape, stored.external_entries)};
    if (stored.raw) return {stored.name, file_->tensor(type, stored.shape, *stored.raw)};
    return {stored.name, from_lists(type, stored)};
  } catch (const Error& error) {
    if (stored.name.empty()) throw;
    fail_again(error, "the weight '{}': {}", stored.name, error.what());
  }
}

Tensor TensorReader::read_external(DType type, const Shape& shape, const std::map<std::string, std::string>& entries) {
  const auto entry = entries.find("location");
  if (entry == entries.end()) fail("its data is external, but no file is named");
  const std::string& location = entry->second;
  std::shared_ptr<const MappedFile>& file = external_files_[location];
  if (!file) {
    file = MappedFile::open(find_external_file(path_, location));
    refuse_stand_in(location, file->bytes(), "weight data");
  }

  const std::string_view bytes = file->bytes();
  const uint64_t offset = number_entry(entries, "offset", 0);
  const uint64_t length = number_entry(entries, "length", element_count(shape) * size_of(type));
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("its data file {} is truncated: it has {} bytes, and the weight takes {} from offset {}", location,
         bytes.size(), length, offset);
  }
  return file->tensor(type, shape, bytes.substr(offset, length));
}

}  // namespace pliant::onnx
