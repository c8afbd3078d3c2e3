#include "formats/onnx/message.h"

#include <cstring>

#include "base/fail.h"

namespace pliant::onnx {
namespace {

using protozero::pbf_wire_type;

template <typename Read>
auto checked(Read read) {
  try {
    return read();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("it is truncated: it ends in the middle of a field");
  } catch (const protozero::exception& error) {
    fail("it is damaged ({})", error.what());
  }
}

}  // namespace

bool Message::next() {
  if (unread_ && is_packed()) bytes();
  return checked([&] {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_;
  });
}

void Message::take(pbf_wire_type type) {
  if (reader_.wire_type() != type) {
    fail("it is damaged: field {} has wire type {} where {} belongs", field(), static_cast<int>(reader_.wire_type()),
         static_cast<int>(type));
  }
  unread_ = false;
}

int64_t Message::integer() {
  take(pbf_wire_type::varint);
  return checked([&] { return reader_.get_int64(); });
}

float Message::real() {
  take(pbf_wire_type::fixed32);
  return checked([&] { return reader_.get_float(); });
}

std::string_view Message::bytes() {
  take(pbf_wire_type::length_delimited);
  return checked([&] {
    // protozero would keep only the length's low 32 bits, and would not say how much is missing.
    const char* start = reader_.data().data();
    const char* end = start + reader_.length();
    const uint64_t length = protozero::decode_varint(&start, end);
    const auto left = static_cast<uint64_t>(end - start);
    if (length > left) fail("it is truncated: at least {} bytes are missing from its end", length - left);
    if (length > UINT32_MAX) fail("it holds a field of {} bytes, which is more than protobuf allows", length);
    const protozero::data_view view = reader_.get_view();
    return std::string_view(view.data(), view.size());
  });
}

void Message::append_integers(std::vector<int64_t>& values) {
  if (!is_packed()) {
    values.push_back(integer());
    return;
  }
  const std::string_view packed = bytes();
  const char* end = packed.data() + packed.size();
  checked([&] {
    for (const char* at = end - packed.size(); at != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
    }
  });
}

template <typename T>
void Message::append_fixed(std::vector<T>& values) {
  const std::string_view packed = bytes();
  if (packed.size() % sizeof(T) != 0) fail("it is damaged: {} bytes are not a whole list of numbers", packed.size());
  if (packed.empty()) return;
  const size_t start = values.size();
  values.resize(start + packed.size() / sizeof(T));
  std::memcpy(&values[start], packed.data(), packed.size());
}

void Message::append_reals(std::vector<float>& values) {
  if (is_packed()) return append_fixed(values);
  values.push_back(real());
}

void Message::append_reals(std::vector<double>& values) {
  if (is_packed()) return append_fixed(values);
  take(pbf_wire_type::fixed64);
  values.push_back(checked([&] { return reader_.get_double(); }));
}

}  // namespace pliant::onnx
