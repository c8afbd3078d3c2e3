#include "formats/hub/repository.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/fail.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "formats/hub/http.h"

namespace pliant::hub {
namespace {

namespace fs = std::filesystem;

/// Ids, commits and ETags become parts of paths, so they may hold nothing else.
bool is_plain_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return (c < 128 && std::isalnum(c)) || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && name.size() <= 128 && name.front() != '.' && std::ranges::all_of(name, is_plain);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    fail("cannot create {}: {}; set HF_HOME to a folder that can be written", folder.string(), error.message());
}

/// Takes the lock that huggingface_hub takes. It goes with the descriptor, even if the process is killed.
void lock(const Descriptor& file, const std::string& path, const std::string& label) {
  if (file.get() < 0) fail("cannot write {}: {}; set HF_HOME to a folder that can be written", path, system_message());
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) log(LogLevel::kWarning, "waiting for another download of {}", label);
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail("cannot lock {}: {}", path, system_message());
    allow_interrupt();
  }
}

std::string unquoted_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

[[noreturn]] void fail_status(const Response& response, const Settings& settings) {
  const std::string& hub = settings.endpoint;
  if (response.header("x-error-code") == "GatedRepo") {
    fail("the model is gated: accept its terms at {}, and set HF_TOKEN to your token (HTTP {})", hub, response.status);
  }
  if (response.status == 401 || response.status == 403) {
    fail("{} has no such model, or it is private and {} (HTTP {})", hub,
         settings.token.empty() ? "needs a token in HF_TOKEN" : "your token (HF_TOKEN) does not open it",
         response.status);
  }
  if (response.status == 404) fail("{} has no such model (HTTP 404)", hub);
  fail("{} answered with HTTP {}; try again later", hub, response.status);
}

}  // namespace

bool is_id(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1));
}

Repository::Repository(std::string id, Settings settings) : id_(std::move(id)), settings_(std::move(settings)) {
  if (!is_id(id_)) fail("'{}' is not a Hugging Face id, which has the form owner/name", id_);
  folder_name_ = "models--" + std::string(id_).replace(id_.find('/'), 1, "--");
  folder_ = settings_.cache + "/" + folder_name_;
  if (path_exists(folder_ + "/refs/main")) {
    const std::string ref = read_text(folder_ + "/refs/main");
    commit_ = ref.substr(0, ref.find_first_of(" \r\n"));
    if (!is_plain_name(commit_) || !is_folder(snapshot_folder())) commit_.clear();
  }
}

std::string Repository::snapshot_folder() const { return folder_ + "/snapshots/" + commit_; }

std::vector<std::string> Repository::describe_damage(uint64_t most_bytes) const {
  std::vector<std::string> findings;
  std::error_code error;
  for (fs::directory_iterator entry(snapshot_folder(), error), end; !error && entry != end; entry.increment(error)) {
    std::error_code unreadable;
    const fs::path blob = fs::canonical(entry->path(), unreadable);
    if (unreadable || fs::file_size(blob, unreadable) > most_bytes || unreadable) continue;
    const std::string checksum = checksum_like(blob.filename(), blob);
    if (checksum.empty() || checksum == blob.filename()) continue;
    findings.push_back(fmt::format("the cached {} differs from what was downloaded: delete {} to fetch it again",
                                   entry->path().filename().string(), blob.string()));
  }
  return findings;
}

bool Repository::is_cached(const std::string& file) const {
  return !commit_.empty() && path_exists(snapshot_folder() + "/" + file);
}

bool Repository::fetch(const std::string& file) {
  if (is_cached(file)) return true;
  if (settings_.offline) return false;
  const std::optional<RemoteFile> remote = describe(file);
  if (remote) store(*remote, file);
  return remote.has_value();
}

std::string Repository::require(const std::string& file) {
  if (!fetch(file)) fail_missing(file);
  return snapshot_folder() + "/" + file;
}

void Repository::fail_missing(const std::string& file) const {
  if (settings_.offline) fail("its {} is not in the cache {}, and HF_HUB_OFFLINE is set", file, settings_.cache);
  if (commit_.empty()) fail("{} has no such model, or the model has no {} (HTTP 404)", settings_.endpoint, file);
  fail("the model has no {} at {} (HTTP 404)", file, settings_.endpoint);
}

std::optional<RemoteFile> Repository::describe(const std::string& file) const {
  RemoteFile remote{
      .label = id_ + "/" + file,
      .url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_, commit_.empty() ? "main" : commit_,
                         url_path(file)),
      .commit = commit_,
  };
  // A large file is described by the redirect to its storage; other redirects lead to the description.
  Response response{.redirect = remote.url};
  for (int hops = 0; !response.redirect.empty() && response.header("x-linked-size").empty(); ++hops) {
    if (hops > kMostRedirects) fail("{} was redirected more than {} times", remote.url, kMostRedirects);
    response = http_head(settings_, response.redirect);
    if (!response.failure.empty()) {
      fail("its {} is not cached, and {} cannot be reached: {}", file, settings_.endpoint, response.failure);
    }
    if (remote.commit.empty()) remote.commit = response.header("x-repo-commit");
    if (remote.etag.empty()) remote.etag = unquoted_etag(response.header("x-linked-etag"));
  }
  if (response.status == 404 && response.header("x-error-code") != "RepoNotFound") return std::nullopt;
  if (response.status >= 400) fail_status(response, settings_);

  if (remote.etag.empty()) remote.etag = unquoted_etag(response.header("etag"));
  const std::string size =
      response.header(response.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  const bool sized = std::from_chars(size.data(), size.data() + size.size(), remote.size).ec == std::errc();
  if (!sized || !is_plain_name(remote.etag) || !is_plain_name(remote.commit)) {
    fail("{} does not answer as a Hugging Face hub does: it gave no usable commit, ETag or size for {}",
         settings_.endpoint, file);
  }
  return remote;
}

void Repository::store(const RemoteFile& remote, const std::string& file) {
  const fs::path locks = fs::path(settings_.cache) / ".locks" / folder_name_;
  const fs::path blob = fs::path(folder_) / "blobs" / remote.etag;
  const fs::path link = fs::path(folder_) / "snapshots" / remote.commit / file;
  for (const fs::path& folder : {locks, blob.parent_path(), link.parent_path(), fs::path(folder_) / "refs"}) {
    make_folder(folder);
  }
  const std::string lock_path = locks / (remote.etag + ".lock");
  const Descriptor lock_file(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  lock(lock_file, lock_path, remote.label);

  std::error_code error;
  if (fs::file_size(blob, error) != remote.size) download(settings_, remote, blob);
  if (!path_exists(link)) {
    fs::remove(link, error);  // a link whose blob was deleted
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    if (error) fs::rename(blob, link, error);  // a file system without links
    if (error) fail("cannot write {}: {}", link.string(), error.message());
  }
  if (commit_.empty()) write_file(folder_ + "/refs/main", remote.commit);
  commit_ = remote.commit;
}

}  // namespace pliant::hub
