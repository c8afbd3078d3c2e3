#include "fuzz/target.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/fail.h"

namespace pliant::fuzz {
namespace {

int filled_pipe(std::string_view bytes) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK) != 0) fail_internal("cannot make a pipe: {}", system_message());
  const Descriptor writer(ends[1]);
  if (std::ssize(bytes) > fcntl(writer.get(), F_GETPIPE_SZ) && fcntl(writer.get(), F_SETPIPE_SZ, bytes.size()) < 0) {
    fail_internal("a pipe cannot hold {} bytes: {}", bytes.size(), system_message());
  }
  write_all(writer.get(), bytes, "a pipe");
  return ends[0];
}

}  // namespace

PipedFile::PipedFile(std::string_view bytes) : pipe_(filled_pipe(bytes)) {}

void touch(const Tensor& tensor) {
  if (tensor.count() == 0) return;
  [[maybe_unused]] const std::string copy(static_cast<const char*>(tensor.data()), tensor.bytes());
}

}  // namespace pliant::fuzz
