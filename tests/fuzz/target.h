#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "pliant/error.h"
#include "serve/status.h"

namespace pliant::fuzz {

struct Target {
  std::string_view name;
  /// It may refuse the bytes. Any other way to fail is a finding.
  void (*read)(std::string_view bytes);
  bool is_protobuf = false;
};

std::vector<Target> model_targets();
std::vector<Target> text_targets();
std::vector<Target> picture_targets();
std::vector<Target> request_targets();

/// Runs `work`, and says whether it refused its input. Errors that do not blame the input pass through.
template <typename Work>
bool refuses(const Work& work) {
  try {
    work();
    return false;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kRefused) throw;
  } catch (const serve::StatusError& error) {
    if (error.status() >= 500) throw;
  }
  return true;
}

/// Bytes that can be opened once by a path. MappedFile reads a pipe into the heap, where AddressSanitizer sees a read
/// past the end. In a mapped file it would not.
class PipedFile {
 public:
  explicit PipedFile(std::string_view bytes);
  std::string path() const { return "/proc/self/fd/" + std::to_string(pipe_.get()); }

 private:
  Descriptor pipe_;
};

/// Reads every element, so that a tensor which lies outside its file is noticed.
void touch(const Tensor& tensor);

}  // namespace pliant::fuzz
