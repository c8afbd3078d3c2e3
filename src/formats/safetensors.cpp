#include "formats/safetensors.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/file.h"
#include "formats/config.h"
#include "formats/identify.h"

namespace pliant {
namespace {

using nlohmann::json;

constexpr uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit

constexpr std::pair<std::string_view, DType> kTypeNames[] = {
    {"BOOL", DType::kBool}, {"U8", DType::kU8},   {"I8", DType::kI8},   {"U16", DType::kU16}, {"I16", DType::kI16},
    {"U32", DType::kU32},   {"I32", DType::kI32}, {"U64", DType::kU64}, {"I64", DType::kI64}, {"F16", DType::kF16},
    {"BF16", DType::kBF16}, {"F32", DType::kF32}, {"F64", DType::kF64}};

DType type_of(const json& entry) {
  const auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string()) fail("it has no 'dtype'");
  const auto& name = field->get_ref<const std::string&>();
  for (const auto& [known, type] : kTypeNames) {
    if (known == name) return type;
  }
  fail("its element type {} is not supported", name);
}

std::vector<int64_t> sizes_of(const json& entry, const char* key) {
  const auto field = entry.find(key);
  if (field == entry.end() || !field->is_array()) fail("it has no list '{}'", key);
  std::vector<int64_t> sizes;
  for (const json& size : *field) {
    if (!size.is_number_integer() || size.get<int64_t>() < 0) fail("its '{}' is not a list of sizes", key);
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

Tensor tensor_of(const json& entry, const MappedFile& file, std::string_view data) {
  const std::vector<int64_t> offsets = sizes_of(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) fail("its 'data_offsets' are not a start and an end");
  const auto end = static_cast<size_t>(offsets[1]);
  if (end > data.size()) fail("the file is truncated: at least {} bytes are missing from its end", end - data.size());
  return file.tensor(type_of(entry), sizes_of(entry, "shape"), data.substr(0, end).substr(offsets[0]));
}

}  // namespace

Tensors read_safetensors(const std::string& path) {
  const auto file = MappedFile::open(path);
  std::string_view bytes = file->bytes();
  if (identify(bytes) != FileKind::kSafetensors) fail_wrong_kind(path, bytes, "a safetensors file");
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  bytes.remove_prefix(sizeof header_bytes);
  if (header_bytes > kMostHeaderBytes) fail("{} is damaged: its header claims {} bytes", path, header_bytes);
  if (header_bytes > bytes.size()) fail("{} is truncated inside its header", path);

  const json header = parse_json_object(bytes.substr(0, header_bytes), "the header of " + path);
  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    try {
      tensors[name] = tensor_of(entry, *file, bytes.substr(header_bytes));
    } catch (const Error& error) {
      fail_again(error, "cannot load {}: the weight '{}': {}", path, name, error.what());
    }
  }
  return tensors;
}

}  // namespace pliant
