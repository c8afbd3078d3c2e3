#include "base/growing_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/fail.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

/// A link is written through.
std::string final_path(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) ? fs::canonical(path).string() : path;
}

std::string draft_path(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error) && !fs::is_regular_file(path, error) ? "" : path + ".partial";
}

}  // namespace

GrowingFile::GrowingFile(const std::string& path)
    : path_(final_path(path)),
      draft_(draft_path(path_)),
      file_(open((draft_.empty() ? path_ : draft_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (file_.get() < 0) fail("cannot write {}: {}", path, system_message());
}

GrowingFile::~GrowingFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void GrowingFile::append(std::string_view text) { write_all(file_.get(), text, path_); }

void GrowingFile::finish() {
  if (!draft_.empty() && (fdatasync(file_.get()) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0)) {
    fail("cannot write {}: {}", path_, system_message());
  }
  draft_.clear();
}

}  // namespace pliant
