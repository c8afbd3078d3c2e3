#include <zip.h>

#include <array>
#include <list>

#include "base/fail.h"
#include "base/file.h"
#include "formats/identify.h"
#include "formats/npy.h"

namespace pliant {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr uint64_t kMostUnpackedBytes = uint64_t{16} << 30;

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

/// Grows with the bytes that really come, whatever size the archive claims. Reading to the end checks the CRC.
std::string read_entry(zip_t* archive, const zip_stat_t& facts, const std::string& path) {
  const Entry entry(zip_fopen_index(archive, facts.index, 0), zip_fclose);
  if (!entry) fail("cannot read {} in {}: {}", facts.name, path, zip_strerror(archive));
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const zip_int64_t count = zip_fread(entry.get(), block.data(), block.size())) {
    if (count < 0) fail("cannot read {} in {}: {}", facts.name, path, zip_file_strerror(entry.get()));
    bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > facts.size) fail("cannot read {} in {}: it is longer than it says", facts.name, path);
  }
  return bytes;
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

Tensors read_npz(const std::string& path) {
  const auto file = MappedFile::open(path);
  if (identify(file->bytes()) != FileKind::kZip) fail_wrong_kind(path, file->bytes(), "a NumPy archive (.npz)");
  const Source source = memory_source(file->bytes());
  const Archive archive = open_archive(source, ZIP_RDONLY, path);
  Tensors tensors;
  uint64_t room = kMostUnpackedBytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t facts;
    if (zip_stat_index(archive.get(), index, 0, &facts) != 0) {
      fail("cannot read {}: {}", path, zip_strerror(archive.get()));
    }
    const std::string name = facts.name;
    if (!name.ends_with(kSuffix)) fail("{} is not a NumPy archive (.npz): it holds '{}'", path, name);
    if (facts.size > room) fail("{} unpacks to more than {} GiB", path, kMostUnpackedBytes >> 30);
    room -= facts.size;
    tensors[name.substr(0, name.size() - kSuffix.size())] =
        decode_npy(read_entry(archive.get(), facts, path), fmt::format("{} in {}", name, path));
  }
  return tensors;
}

void write_npz(const std::string& path, const Tensors& tensors) {
  if (tensors.empty()) fail("there are no tensors to write to {}", path);
  std::list<std::string> entries;  // libzip reads these when the archive closes
  const Source output = memory_source({});
  Archive archive = open_archive(output, ZIP_TRUNCATE, path);
  for (const auto& [name, tensor] : tensors) {
    const Source source = memory_source(entries.emplace_back(encode_npy(tensor)));
    const zip_int64_t index = zip_file_add(archive.get(), (name + std::string(kSuffix)).c_str(), source.get(), 0);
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
  write_file(path, bytes_of(output, path));
}

}  // namespace pliant
