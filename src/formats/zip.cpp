#include "formats/zip.h"

#include <zip.h>

#include <array>

#include "base/fail.h"
#include "formats/allowance.h"

namespace pliant {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

Source memory_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.begin(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) fail("out of memory for a zip archive");
  return source;
}

Archive open_archive(const Source& source, int flags, const std::string& path) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (!archive) fail("cannot read {}: the archive is truncated or damaged", path);
  zip_source_keep(source.get());  // the archive took over our reference
  return archive;
}

struct OpenEntry {
  zip_stat_t facts;
  Entry stream;
};

OpenEntry open_entry(zip_t* archive, const std::string& name, zip_flags_t flags, const std::string& path) {
  zip_stat_t facts;
  if (zip_stat(archive, name.c_str(), 0, &facts) != 0) fail("{} lacks its entry {}", path, name);
  Entry stream(zip_fopen_index(archive, facts.index, flags), zip_fclose);
  if (!stream) fail("cannot read {} in {}: {}", name, path, zip_strerror(archive));
  return {facts, std::move(stream)};
}

std::string bytes_of(const Source& source, const std::string& path) {
  zip_stat_t facts;
  if (zip_source_stat(source.get(), &facts) != 0 || zip_source_open(source.get()) != 0) fail("cannot write {}", path);
  std::string bytes(facts.size, '\0');
  const zip_int64_t count = zip_source_read(source.get(), bytes.data(), bytes.size());
  zip_source_close(source.get());
  if (count != static_cast<zip_int64_t>(bytes.size())) fail("cannot write {}", path);
  return bytes;
}

}  // namespace

struct ZipArchive::Handles {
  Source source;
  Archive archive;
};

ZipArchive::ZipArchive(std::string path, std::shared_ptr<const MappedFile> file)
    : path_(std::move(path)), file_(std::move(file)) {
  Source source = memory_source(file_->bytes());
  Archive archive = open_archive(source, ZIP_RDONLY, path_);
  Allowance packed(file_->bytes().size(), fmt::format("{} is damaged: its entries take more bytes than it has", path_));
  Allowance unpacked(kMostUnpackedBytes,
                     fmt::format("{} unpacks to more than {} GiB", path_, kMostUnpackedBytes >> 30));
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t facts;
    if (zip_stat_index(archive.get(), index, 0, &facts) != 0) {
      fail("cannot read {}: {}", path_, zip_strerror(archive.get()));
    }
    names_.emplace_back(facts.name);
    packed.spend(facts.comp_size);
    if (facts.comp_method != ZIP_CM_STORE || facts.size != facts.comp_size) unpacked.spend(facts.size);
  }
  handles_ = std::make_unique<Handles>(Handles{std::move(source), std::move(archive)});
}

ZipArchive::~ZipArchive() = default;

bool ZipArchive::has(const std::string& name) const {
  return zip_name_locate(handles_->archive.get(), name.c_str(), 0) >= 0;
}

uint64_t ZipArchive::unpacked_size(const std::string& name) const {
  return open_entry(handles_->archive.get(), name, ZIP_FL_COMPRESSED, path_).facts.size;
}

void ZipArchive::read(const std::string& name, const std::function<void(std::string_view)>& take) const {
  const auto [facts, stream] = open_entry(handles_->archive.get(), name, 0, path_);
  std::array<char, 1 << 16> block{};
  uint64_t total = 0;
  while (const zip_int64_t count = zip_fread(stream.get(), block.data(), block.size())) {  // the end checks the CRC
    if (count < 0) fail("cannot read {} in {}: {}", name, path_, zip_file_strerror(stream.get()));
    total += count;
    if (total > facts.size) fail("cannot read {} in {}: it is longer than it says", name, path_);
    take({block.data(), static_cast<size_t>(count)});
  }
}

std::string ZipArchive::read(const std::string& name) const {
  std::string bytes;  // grows with the bytes that really come, whatever size the archive claims
  read(name, [&](std::string_view block) { bytes += block; });
  return bytes;
}

// libzip does not say where an entry starts, but reading its first bytes leaves the source just past them.
SharedBytes ZipArchive::map(const std::string& name) const {
  const auto [facts, stream] = open_entry(handles_->archive.get(), name, ZIP_FL_COMPRESSED, path_);
  if (facts.comp_method == ZIP_CM_STORE) {
    std::array<char, 64> first{};
    const zip_int64_t count = zip_fread(stream.get(), first.data(), first.size());
    const auto start = static_cast<size_t>(zip_source_tell(handles_->source.get()) - count);
    if (count > 0 && start <= file_->bytes().size()) {
      const std::string_view bytes = file_->bytes().substr(start, facts.size);
      const bool found = bytes.size() == facts.size && bytes.starts_with({first.data(), static_cast<size_t>(count)});
      if (found) return {bytes, file_};
    }
  }
  const auto copy = std::make_shared<const std::string>(read(name));
  return {*copy, copy};
}

std::string zip_bytes(const std::string& path, std::map<std::string, std::string> entries) {
  const Source output = memory_source({});
  Archive archive = open_archive(output, ZIP_TRUNCATE, path);
  for (const auto& [name, bytes] : entries) {
    const Source source = memory_source(bytes);  // read when the archive closes
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source.get(), 0);
    if (index < 0) fail("cannot write '{}' to {}: {}", name, path, zip_strerror(archive.get()));
    zip_source_keep(source.get());
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  zip_t* closing = archive.release();
  if (zip_close(closing) != 0) {
    archive.reset(closing);
    fail("cannot write {}: {}", path, zip_strerror(closing));
  }
  entries.clear();
  return bytes_of(output, path);
}

void write_zip(const std::string& path, std::map<std::string, std::string> entries) {
  write_file(path, zip_bytes(path, std::move(entries)));
}

}  // namespace pliant
