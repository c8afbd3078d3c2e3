#include "formats/hub/download.h"

#include <fcntl.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <thread>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/hub/http.h"
#include "formats/hub/progress.h"

namespace pliant::hub {
namespace {

constexpr int kMostFruitlessTries = 3;

template <size_t Size>
std::string to_hex(const std::array<uint8_t, Size>& digest) {
  std::string text;
  for (const uint8_t byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

const uint8_t* raw(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.begin()); }

class PartialFile {
 public:
  explicit PartialFile(std::string path)
      : path_(std::move(path)), file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    const off_t end = file_.get() < 0 ? -1 : lseek(file_.get(), 0, SEEK_END);
    if (end < 0) fail_to_write();
    size_ = static_cast<uint64_t>(end);
  }

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  void append(std::string_view bytes) {
    write_all(file_.get(), bytes, path_);
    size_ += bytes.size();
  }
  void clear() {
    if (ftruncate(file_.get(), 0) != 0) fail_to_write();
    size_ = 0;
  }
  void move_to(const std::string& path) const {
    if (fdatasync(file_.get()) != 0 || std::rename(path_.c_str(), path.c_str()) != 0) fail_to_write();
  }

 private:
  [[noreturn]] void fail_to_write() const { fail("cannot write {}: {}", path_, system_message()); }

  std::string path_;
  Descriptor file_;
  uint64_t size_ = 0;
};

/// Asks once for the rest of the file. Returns what went wrong, if another try could mend it.
std::string request_rest(const Settings& settings, const RemoteFile& file, PartialFile& partial, Progress& progress) {
  bool started = false;
  const BodySink sink = [&](long status, std::string_view bytes) {
    if (!started && status != 206) partial.clear();  // the server ignored the range
    started = true;
    if (bytes.size() > file.size - partial.size()) {
      partial.clear();
      fail("the server sent more than the {} bytes that it announced for {}", file.size, file.label);
    }
    partial.append(bytes);
    progress.show(partial.size());
  };
  Response response{.redirect = file.url};
  for (int hops = 0; !response.redirect.empty(); ++hops) {
    if (hops > kMostRedirects) fail("the download of {} was redirected more than {} times", file.label, kMostRedirects);
    response = http_get(settings, response.redirect, partial.size(), sink);
  }
  if (!response.failure.empty()) return response.failure;
  if (response.status / 100 == 2) return "the server closed the connection";
  if (response.status == 416) partial.clear();
  if (response.status / 100 != 5 && response.status != 416 && response.status != 429) {
    fail("the server refused the download of {} (HTTP {})", file.label, response.status);
  }
  return fmt::format("HTTP {}", response.status);
}

void complete(const Settings& settings, const RemoteFile& file, PartialFile& partial) {
  Progress progress(file.label, file.size, settings.show_progress);
  uint64_t furthest = partial.size();
  for (int fruitless = 0; partial.size() < file.size;) {
    std::this_thread::sleep_for(fruitless * std::chrono::milliseconds(250));
    const std::string failure = request_rest(settings, file, partial, progress);
    fruitless = partial.size() > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, partial.size());
    if (fruitless == kMostFruitlessTries) {
      fail("the download of {} stopped after {} of {} bytes ({}); run the command again to carry on", file.label,
           partial.size(), file.size, failure);
    }
  }
}

}  // namespace

void download(const Settings& settings, const RemoteFile& file, const std::string& path) {
  PartialFile partial(path + ".incomplete");
  if (partial.size() > file.size) partial.clear();
  // Bytes left by an earlier run may be the damaged ones, and are then worth one fresh start.
  for (bool inherited = partial.size() > 0;; inherited = false) {
    complete(settings, file, partial);
    const std::string checksum = checksum_like(file.etag, partial.path());
    if (checksum.empty()) log(LogLevel::kWarning, "the server gave no checksum for {}", file.label);
    if (checksum.empty() || checksum == file.etag) return partial.move_to(path);
    partial.clear();
    if (!inherited) {
      unlink(partial.path().c_str());
      fail("the download of {} is corrupt: its checksum is {}, not {}. It was discarded; try again", file.label,
           checksum, file.etag);
    }
  }
}

std::string checksum_like(const std::string& etag, const std::string& path) {
  if (etag.find_first_not_of("0123456789abcdef") != std::string::npos) return "";
  if (etag.size() == 2 * SHA256_DIGEST_SIZE) return sha256_of(MappedFile::open(path)->bytes());
  return etag.size() == 2 * SHA1_DIGEST_SIZE ? git_hash_of(MappedFile::open(path)->bytes()) : "";
}

std::string sha256_of(std::string_view bytes) {
  sha256_ctx state{};
  sha256_init(&state);
  if (!bytes.empty()) sha256_update(&state, bytes.size(), raw(bytes));
  std::array<uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_digest(&state, digest.size(), digest.data());
  return to_hex(digest);
}

std::string git_hash_of(std::string_view bytes) {
  const std::string header = fmt::format("blob {}", bytes.size()) + '\0';
  sha1_ctx state{};
  sha1_init(&state);
  sha1_update(&state, header.size(), raw(header));
  if (!bytes.empty()) sha1_update(&state, bytes.size(), raw(bytes));
  std::array<uint8_t, SHA1_DIGEST_SIZE> digest{};
  sha1_digest(&state, digest.size(), digest.data());
  return to_hex(digest);
}

}  // namespace pliant::hub
