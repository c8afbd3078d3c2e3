#include "formats/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/file.h"
#include "formats/identify.h"

namespace pliant {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostAxes = 64;

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::kBool}, {"u1", DType::kU8},  {"i1", DType::kI8},  {"u2", DType::kU16},
    {"i2", DType::kI16},  {"u4", DType::kU32}, {"i4", DType::kI32}, {"u8", DType::kU64},
    {"i8", DType::kI64},  {"f2", DType::kF16}, {"f4", DType::kF32}, {"f8", DType::kF64}};

struct Header {
  DType type = DType::kF32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The rest of the header, a Python dict, from the value of `key` on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t at = dict.find(key);
  const size_t colon = dict.find(':', at);
  if (colon == std::string_view::npos) fail("its header has no '{}'", key);
  return skip(dict.substr(colon + 1), " ");
}

void parse_type(std::string_view text, Header& header) {
  if (text.starts_with('[')) fail("it holds records, not numbers");
  text = skip(text, "'\"");
  text = text.substr(0, text.find_first_of("'\""));
  const std::string_view code = skip(text, "<>|=");
  if (code.starts_with('O')) fail("it holds pickled Python objects, not numbers");
  const auto* found = std::ranges::find(kTypeCodes, code, [](const auto& entry) { return entry.first; });
  if (found == std::end(kTypeCodes)) fail("its element type '{}' is not a supported number", text.substr(0, 16));
  header.type = found->second;
  header.big_endian = text.starts_with('>');
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (!text.starts_with('(')) fail("its header's shape is not a tuple");
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc() || shape.size() == kMostAxes) fail("its header's shape is damaged");
    shape.push_back(size);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
  }
  return shape;
}

/// Leaves `bytes` at the elements.
Header take_header(std::string_view& bytes) {
  constexpr size_t kLengthAt = 8;
  if (bytes.size() < kLengthAt + 4) fail("it is truncated inside its header");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) fail("its format version {} is not supported", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kLengthAt], length_bytes);
  bytes.remove_prefix(kLengthAt + length_bytes);
  if (length > bytes.size()) fail("it is truncated inside its header");
  const std::string_view dict = bytes.substr(0, length);
  bytes.remove_prefix(length);

  Header header;
  parse_type(value_of(dict, "descr"), header);
  header.fortran_order = value_of(dict, "fortran_order").starts_with("True");
  header.shape = parse_shape(value_of(dict, "shape"));
  return header;
}

/// In Fortran order the first axis runs fastest.
void copy_from_fortran_order(const char* source, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto size = static_cast<int64_t>(size_of(tensor.type()));
  Shape strides(shape.size(), size);
  for (size_t axis = 1; axis < shape.size(); ++axis) strides[axis] = strides[axis - 1] * shape[axis - 1];
  Shape index(shape.size());
  int64_t offset = 0;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    std::memcpy(static_cast<char*>(tensor.data()) + i * size, source + offset, size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

Tensor decode(std::string_view bytes) {
  const Header header = take_header(bytes);
  const size_t size = size_of(header.type);
  const size_t needed = static_cast<size_t>(element_count(header.shape)) * size;
  if (bytes.size() < needed) {
    fail("it is truncated: {} {} takes {} bytes, but {} are stored", name_of(header.type), to_string(header.shape),
         needed, bytes.size());
  }
  Tensor tensor(header.type, header.shape);
  auto* data = static_cast<char*>(tensor.data());
  if (header.fortran_order) {
    copy_from_fortran_order(bytes.begin(), tensor);
  } else {
    bytes.copy(data, needed);
  }
  if (header.big_endian) {
    for (size_t at = 0; at < needed; at += size) std::reverse(data + at, data + at + size);
  }
  if (header.type == DType::kBool)
    std::replace_if(
        data, data + needed, [](char byte) { return byte != 0; }, 1);
  return tensor;
}

}  // namespace

Tensor decode_npy(std::string_view bytes, const std::string& name) {
  if (!bytes.starts_with(kMagic)) fail_wrong_kind(name, bytes, "a NumPy array (.npy)");
  try {
    return decode(bytes);
  } catch (const Error& error) {
    fail_again(error, "cannot read {}: {}", name, error.what());
  }
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.location().kind != Location::kHost) fail("a tensor on the GPU cannot be saved: copy it to the host first");
  if (tensor.type() == DType::kBF16) return encode_npy(tensor.converted(DType::kF32));
  const auto* code = std::ranges::find(kTypeCodes, tensor.type(), [](const auto& entry) { return entry.second; });
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(tensor.type()) == 1 ? '|' : '<', code->first, sizes);
  constexpr size_t kPrefixBytes = 10;
  constexpr size_t kAlignment = 64;
  dict.append(kAlignment - 1 - (kPrefixBytes + dict.size()) % kAlignment, ' ').push_back('\n');

  std::string bytes(kMagic);
  bytes += {'\1', '\0', static_cast<char>(dict.size() & 0xff), static_cast<char>(dict.size() >> 8)};
  bytes += dict;
  if (tensor.count() > 0) bytes.append(static_cast<const char*>(tensor.data()), tensor.bytes());
  return bytes;
}

Tensor read_npy(const std::string& path) { return decode_npy(MappedFile::open(path)->bytes(), path); }

}  // namespace pliant
