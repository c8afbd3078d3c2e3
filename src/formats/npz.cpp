#include "base/fail.h"
#include "formats/identify.h"
#include "formats/npy.h"
#include "formats/zip.h"

namespace pliant {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

Tensors read_npz(const std::string& path) {
  const auto file = MappedFile::open(path);
  if (identify(file->bytes()) != FileKind::kZip) fail_wrong_kind(path, file->bytes(), "a NumPy archive (.npz)");
  const ZipArchive archive(path, file);
  Tensors tensors;
  for (const std::string& name : archive.names()) {
    if (!name.ends_with(kSuffix)) fail("{} is not a NumPy archive (.npz): it holds '{}'", path, name);
    tensors[name.substr(0, name.size() - kSuffix.size())] =
        decode_npy(archive.read(name), fmt::format("{} in {}", name, path));
  }
  return tensors;
}

void write_npz(const std::string& path, const Tensors& tensors) {
  if (tensors.empty()) fail("there are no tensors to write to {}", path);
  std::map<std::string, std::string> entries;
  for (const auto& [name, tensor] : tensors) entries[name + std::string(kSuffix)] = encode_npy(tensor);
  write_zip(path, std::move(entries));
}

}  // namespace pliant
