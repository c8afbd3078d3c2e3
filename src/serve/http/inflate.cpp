#include "serve/http/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

#include "serve/http/message.h"

namespace pliant::serve {

std::string inflated(std::string_view body, std::string_view encoding, size_t max_bytes) {
  constexpr int kEitherHeader = MAX_WBITS + 32;
  constexpr size_t kStep = size_t{256} << 10;
  if (!equal_in_any_case(encoding, "gzip") && !equal_in_any_case(encoding, "deflate")) {
    fail_with(415, "the Content-Encoding must be gzip or deflate, not '{}'", encoding);
  }
  z_stream stream{};
  if (inflateInit2(&stream, kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  std::string plain;
  for (int status = Z_OK; status != Z_STREAM_END;) {
    stream.next_in = reinterpret_cast<const Bytef*>(body.data() + stream.total_in);
    stream.avail_in = static_cast<uInt>(std::min(body.size() - stream.total_in, kStep));
    plain.resize(stream.total_out + kStep);
    stream.next_out = reinterpret_cast<Bytef*>(plain.data() + stream.total_out);
    stream.avail_out = kStep;
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) fail_with(400, "the body is not whole {} data", encoding);
    if (stream.total_out > max_bytes) fail_with(413, "unpacked, the body is over the limit of {} bytes", max_bytes);
  }
  plain.resize(stream.total_out);
  return plain;
}

}  // namespace pliant::serve
