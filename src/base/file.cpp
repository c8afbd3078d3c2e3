#include "base/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "base/draft_file.h"
#include "base/fail.h"
#include "base/file_watch.h"
#include "base/letter_case.h"
#include "base/private_copies.h"

namespace pliant {
namespace {

constexpr size_t kMostPipedBytes = size_t{1} << 31;

/// Of this thread's innermost FileWatch.
std::set<std::string>*& watched_paths() {
  thread_local std::set<std::string>* paths = nullptr;
  return paths;
}

void note_use(const std::string& path) {
  if (watched_paths() != nullptr) watched_paths()->insert(path);
}

std::string read_pipe(int descriptor, const std::string& path) {
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (true) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read {}: {}", path, system_message());
    bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > kMostPipedBytes) fail("{} gave more than 2 GiB: save it as a file first", path);
  }
}

/// Windows PowerShell saves redirected output as UTF-16.
std::string from_utf16(std::string_view bytes, const std::string& path) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("{} is UTF-16 text: save it as UTF-8", path);
  std::string text(2 * bytes.size(), '\0');
  char* in = const_cast<char*>(&bytes.front());
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread != 0) fail("{} is damaged UTF-16 text", path);
  text.resize(text.size() - room);
  return text;
}

[[noreturn]] void fail_to_open(const std::string& path) {
  const bool is_missing = errno == ENOENT;
  const std::string reason = system_message();
  std::array<char, PATH_MAX> target{};
  if (is_missing && readlink(path.c_str(), target.data(), PATH_MAX - 1) > 0) {
    fail("{} is a link to {}, which does not exist", path, target.data());
  }
  fail("cannot open {}: {}", path, reason);
}

}  // namespace

FileWatch::FileWatch() : outer_(std::exchange(watched_paths(), &paths_)) {}

FileWatch::~FileWatch() { watched_paths() = outer_; }

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  note_use(path);
  const Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts {};
  if (descriptor.get() < 0 || fstat(descriptor.get(), &facts) != 0) fail_to_open(path);
  if (S_ISDIR(facts.st_mode)) fail("{} is a folder, not a file", path);

  const Descriptor copy(S_ISREG(facts.st_mode) ? PrivateCopies::copy_if_wanted(descriptor.get()) : -1);
  if (copy.get() >= 0) facts.st_size = lseek(copy.get(), 0, SEEK_END);

  std::shared_ptr<MappedFile> file(new MappedFile);
  if (!S_ISREG(facts.st_mode)) {
    file->piped_ = read_pipe(descriptor.get(), path);
    file->bytes_ = file->piped_;
  } else if (facts.st_size > 0) {
    const auto size = static_cast<size_t>(facts.st_size);
    void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, copy.get() >= 0 ? copy.get() : descriptor.get(), 0);
    if (mapping == MAP_FAILED && errno == ENOMEM) fail_device("out of host memory: {} could not be mapped", path);
    if (mapping == MAP_FAILED) fail("cannot map {} into memory: {}", path, system_message());
    file->mapping_ = mapping;
    file->bytes_ = {static_cast<const char*>(mapping), size};
  }
  return file;
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) munmap(mapping_, bytes_.size());
}

Tensor MappedFile::tensor(DType type, Shape shape, std::string_view part) const {
  const size_t needed = static_cast<size_t>(element_count(shape)) * size_of(type);
  if (needed != part.size()) {
    fail("{} {} takes {} bytes, but {} are stored", name_of(type), to_string(shape), needed, part.size());
  }
  if (needed == 0) return {type, std::move(shape)};
  return {type, std::move(shape), const_cast<char*>(&part.front()), shared_from_this()};
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void write_all(int descriptor, std::string_view bytes, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot write {}: {}", path, system_message());
    bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void write_file(const std::string& path, std::string_view bytes) { DraftFile(path, {&bytes, 1}).put_in_place(); }

std::string read_text(const std::string& path) {
  const auto file = MappedFile::open(path);
  std::string_view text = file->bytes();
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return from_utf16(text, path);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return std::string(text);
}

bool path_exists(const std::string& path) {
  note_use(path);
  return access(path.c_str(), F_OK) == 0;
}

bool name_exists(const std::string& path) {
  note_use(path);
  struct stat facts {};
  return lstat(path.c_str(), &facts) == 0;
}

bool is_folder(const std::string& path) {
  struct stat facts {};
  return stat(path.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode);
}

std::string extension_of(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  if (dot == std::string_view::npos || path[dot] == '/') return "";
  return lower_case(path.substr(dot + 1));
}

std::string system_message() { return std::generic_category().message(errno); }

}  // namespace pliant
