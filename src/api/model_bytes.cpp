#include "api/model_bytes.h"

#include <sys/mman.h>

#include "base/fail.h"
#include "base/file.h"
#include "formats/engine/engine_file.h"
#include "formats/identify.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "models/detector_files.h"

namespace pliant {
namespace {

/// The readers point into a mapped file, whose alignment an engine's weights rely on.
std::shared_ptr<const MappedFile> mapped_copy(std::string_view bytes, const std::string& name) {
  const Descriptor memory(memfd_create("pliant-model", MFD_CLOEXEC));
  if (memory.get() < 0) fail_device("cannot make room for {}: {}", name, system_message());
  write_all(memory.get(), bytes, name);
  return MappedFile::open(fmt::format("/proc/self/fd/{}", memory.get()));
}

}  // namespace

Model model_from_bytes(std::string_view bytes, const std::string& name) {
  const std::shared_ptr<const MappedFile> file = mapped_copy(bytes, name);
  auto model = std::make_shared<ModelData>();
  model->source = name;
  if (identify(file->bytes()) == FileKind::kEngine) {
    read_engine(name, file, *model);
  } else {
    model->graphs.push_back(read_onnx(name, file));
    for (auto& [key, value] : read_onnx_metadata(file->bytes())) model->assets[metadata_asset(key)] = std::move(value);
  }
  return Model(std::move(model));
}

std::string engine_bytes(const Model& model) { return encode_engine(*model.data()); }

}  // namespace pliant
