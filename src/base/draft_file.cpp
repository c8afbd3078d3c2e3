#include "base/draft_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/fail.h"

namespace pliant {
namespace {

constexpr const char* kOpenFiles = "/proc/self/fd";

/// Writing through a symbolic link should change its target, not replace the link.
std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

/// Negative where such a file cannot be made, or could not be given a name later.
int open_nameless(const std::string& beside, mode_t mode) {
  if (access(kOpenFiles, X_OK) != 0) return -1;
  const std::string folder = beside.substr(0, beside.rfind('/') + 1) + ".";
  return open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
}

}  // namespace

DraftFile::Name::~Name() {
  if (!path.empty()) unlink(path.c_str());
}

// Processes in different containers may share a folder and have the same number.
template <typename Create>
int DraftFile::take_name(const Create& create) {
  static std::atomic<unsigned> serial{0};
  while (true) {
    std::string name = fmt::format("{}.{}-{}.tmp", target_, getpid(), serial++);
    if (const int result = create(name.c_str()); result >= 0) {
      name_.path = std::move(name);
      return result;
    }
    if (errno != EEXIST) fail_to_write();
  }
}

DraftFile::DraftFile(std::string path, std::span<const std::string_view> parts) : path_(std::move(path)) {
  struct stat facts {};
  const bool exists = stat(path_.c_str(), &facts) == 0;
  if (exists && !S_ISREG(facts.st_mode)) {
    const Descriptor device(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (device.get() < 0) fail_to_write();
    for (const std::string_view bytes : parts) write_all(device.get(), bytes, path_);
    return;
  }
  target_ = link_target(path_);
  const mode_t mode = exists ? facts.st_mode & 0777 : 0666;
  const auto open_named = [&](const char* name) { return open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode); };
  const int nameless = open_nameless(target_, mode);
  const Descriptor& file = file_.emplace(nameless >= 0 ? nameless : take_name(open_named));
  for (const std::string_view bytes : parts) write_all(file.get(), bytes, path_);
  if (fdatasync(file.get()) != 0) fail_to_write();
}

void DraftFile::put_in_place() {
  if (!file_) return;
  if (name_.path.empty()) {  // a link cannot replace a file, and a rename needs a name
    const std::string source = fmt::format("{}/{}", kOpenFiles, file_->get());
    take_name([&](const char* name) { return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW); });
  }
  if (std::rename(name_.path.c_str(), target_.c_str()) != 0) fail_to_write();
  name_.path.clear();
  file_.reset();
}

void DraftFile::fail_to_write() const { fail("cannot write {}: {}", path_, system_message()); }

}  // namespace pliant
