#include "formats/torch/reader.h"

#include <cstring>
#include <map>
#include <optional>

#include "base/fail.h"
#include "base/fail_again.h"
#include "formats/identify.h"

namespace pliant::torch {
namespace {

using pickle::Object;

constexpr uint64_t kMostRecordBytes = uint64_t{1} << 30;

/// Everything in the archive lies in one folder, named after the file as it was first saved.
std::optional<std::string> record_folder(const ZipArchive& archive) {
  for (const std::string& name : archive.names()) {
    const size_t slash = name.find('/');
    if (slash != std::string::npos && name.substr(slash) == "/data.pkl") return name.substr(0, slash + 1);
  }
  return std::nullopt;
}

[[noreturn]] void fail_big_endian() { fail("it was saved on a big-endian machine; save it again as safetensors"); }

/// An entry that is not a storage.
std::string read_record(const ZipArchive& archive, const std::string& name) {
  if (archive.unpacked_size(name) > kMostRecordBytes) fail("its {} is over {} GiB", name, kMostRecordBytes >> 30);
  return archive.read(name);
}

Contents read_archive(const ZipArchive& archive, size_t file_bytes) {
  const std::optional<std::string> folder = record_folder(archive);
  if (!folder) fail("it is a zip archive without the data.pkl of a PyTorch checkpoint");
  if (archive.has(*folder + "constants.pkl")) {
    fail("it is a TorchScript program, not a checkpoint: export it to ONNX, or save its state_dict()");
  }
  if (archive.has(*folder + "byteorder") && read_record(archive, *folder + "byteorder") == "big") fail_big_endian();
  const std::string bytes = read_record(archive, *folder + "data.pkl");
  pickle::Reader reader(bytes);
  std::map<std::string_view, SharedBytes> storages;
  return contents_of(reader.next(), file_bytes, [&](std::string_view key) {
    SharedBytes& storage = storages[key];
    if (!storage.owner) storage = archive.map(fmt::format("{}data/{}", *folder, key));
    return storage;
  });
}

/// Before PyTorch 1.6: pickles of a signature, a version, the machine, the contents and the storages' keys. Each
/// storage follows in that order, after its number of elements.
Contents read_legacy(const std::shared_ptr<const MappedFile>& file) {
  pickle::Reader reader(file->bytes());
  reader.next();
  reader.next();
  const Object* little_endian = reader.next().find("little_endian");
  if (little_endian != nullptr && little_endian->integer == 0) fail_big_endian();
  const Object& root = reader.next();
  const Object& keys = reader.next();

  std::map<std::string_view, size_t> element_sizes;
  for (const Object& object : reader.objects()) {
    if (object.kind != Object::kReference || object.arguments->item(0).text != "storage") continue;
    element_sizes[object.arguments->item(2).as_text()] = element_bytes(object.arguments->item(1));
  }
  std::map<std::string_view, std::string_view> storages;
  std::string_view rest = reader.rest();
  for (const Object* key : keys.items) {
    const auto element = element_sizes.find(key->as_text());
    if (element == element_sizes.end()) fail("it is damaged: it lists a storage that no tensor uses");
    uint64_t count = 0;
    if (rest.size() < sizeof count) fail("the file is truncated");
    std::memcpy(&count, rest.begin(), sizeof count);
    rest.remove_prefix(sizeof count);
    if (count > rest.size() / element->second) fail("the file is truncated");
    storages[key->text] = rest.substr(0, count * element->second);
    rest.remove_prefix(count * element->second);
  }
  return contents_of(root, file->bytes().size(), [&](std::string_view key) {
    return SharedBytes{storages[key], file};
  });
}

}  // namespace

bool is_checkpoint(const std::string& path, const std::shared_ptr<const MappedFile>& file) {
  const FileKind kind = identify(file->bytes());
  return kind == FileKind::kLegacyTorch || (kind == FileKind::kZip && record_folder(ZipArchive(path, file)));
}

Contents read_checkpoint(const std::string& path, const std::shared_ptr<const MappedFile>& file) {
  const FileKind kind = identify(file->bytes());
  if (kind != FileKind::kZip && kind != FileKind::kLegacyTorch) {
    fail_wrong_kind(path, file->bytes(), "a PyTorch checkpoint");
  }
  std::optional<ZipArchive> archive;
  if (kind == FileKind::kZip) archive.emplace(path, file);
  try {
    return archive ? read_archive(*archive, file->bytes().size()) : read_legacy(file);
  } catch (const Error& error) {
    fail_again(error, "cannot load {}: {}", path, error.what());
  }
}

}  // namespace pliant::torch
