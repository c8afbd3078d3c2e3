#include "formats/onnx/pair.h"

#include <fcntl.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/environment.h"
#include "base/fail.h"
#include "base/fail_again.h"
#include "base/text.h"
#include "formats/checkpoint.h"
#include "formats/identify.h"
#include "formats/onnx/reader.h"
#include "formats/zip.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSettingsFile = "config.yaml";
constexpr std::array<const char*, 2> kOptimumFiles{"vision_encoder.onnx", "prompt_encoder_mask_decoder.onnx"};

/// macOS adds a hidden twin of each file to an archive, and to a copy on another file system.
bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

std::vector<std::string> onnx_files_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (extension_of(entry->path().string()) == "onnx" && !is_hidden(*entry)) names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

/// Models on the hub keep their ONNX files one folder down.
fs::path onnx_folder(const fs::path& folder) { return onnx_files_in(folder).empty() ? folder / "onnx" : folder; }

/// Where the settings may say that a file is. The user's own may name any file, but an archive only its entries.
enum class Reach : uint8_t { kAnywhere, kBeside };

std::array<std::string, 2> files_named_in(const fs::path& settings, Reach reach) {
  std::array<std::string, 2> files{"encoder_model_path", "decoder_model_path"};
  const std::string text = read_text(settings);
  refuse_stand_in(settings, text, "AnyLabeling's settings");
  try {
    const YAML::Node root = YAML::Load(text);
    for (std::string& key : files) {
      if (!root.IsMap() || !root[key]) {
        fail("expected AnyLabeling's settings for Segment Anything, but {} has no '{}'", settings.string(), key);
      }
      // The path may be one of the machine where the model was first used.
      const auto given = root[key].as<std::string>();
      const fs::path beside = settings.parent_path() / given.substr(given.find_last_of("/\\") + 1);
      key = reach == Reach::kBeside || path_exists(beside) ? beside : settings.parent_path() / given;
      if (!path_exists(key)) fail("{} names the file '{}', which is not beside it", settings.string(), given);
    }
  } catch (const YAML::Exception& error) {
    fail("{} is not valid YAML: {}", settings.string(), error.what());
  }
  return files;
}

std::array<std::string, 2> files_in(const fs::path& root, Reach reach) {
  if (path_exists(root / kSettingsFile)) return files_named_in(root / kSettingsFile, reach);
  const fs::path folder = onnx_folder(root);
  const std::vector<std::string> names = onnx_files_in(folder);
  if (names.size() == 2) return {folder / names[0], folder / names[1]};
  if (std::ranges::all_of(kOptimumFiles, [&](const char* name) { return path_exists(folder / name); })) {
    return {folder / kOptimumFiles[0], folder / kOptimumFiles[1]};
  }
  fail("expected two ONNX files in {}, an encoder and a decoder, but found {}: name the file that you mean",
       root.string(), names.empty() ? "none" : quoted_list(names));
}

void read_files(const std::array<std::string, 2>& files, ModelData& model) {
  for (const std::string& file : files) model.graphs.push_back(read_onnx(file, MappedFile::open(file)));
  if (model.graphs[0].inputs.size() > model.graphs[1].inputs.size()) std::swap(model.graphs[0], model.graphs[1]);
  if (model.graphs[0].inputs.size() == model.graphs[1].inputs.size()) {
    fail("expected an encoder and a decoder that takes prompts too, but {} and {} have equally many inputs", files[0],
         files[1]);
  }
  model.graphs[0].name = "encoder";
  model.graphs[1].name = "decoder";
}

/// Its files may be mapped for longer than it lasts.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    path_ = variable("TMPDIR", "/tmp") + "/pliant-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) fail("cannot create the folder {}: {}", path_, system_message());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// The folder inside the archive that has the settings, or else one that has an ONNX file.
fs::path model_folder(const ZipArchive& archive, const std::string& path) {
  const std::vector<std::string>& names = archive.names();
  auto found = std::ranges::find_if(names, [](const fs::path& name) { return name.filename() == kSettingsFile; });
  if (found == names.end()) {
    found =
        std::ranges::find_if(names, [](const auto& name) { return extension_of(name) == "onnx" && !is_hidden(name); });
  }
  if (found == names.end()) {
    fail("{} is a zip archive that holds no model: expected a PyTorch checkpoint, or an ONNX encoder and decoder",
         path);
  }
  return fs::path(*found).parent_path();
}

void read_archive(const std::string& path, const std::shared_ptr<const MappedFile>& file, ModelData& model) {
  const ZipArchive archive(path, file);
  const fs::path inside = model_folder(archive, path);
  const TemporaryFolder unpacked;
  for (const std::string& name : archive.names()) {
    const fs::path entry(name);
    if (entry.parent_path() != inside || !entry.has_filename() || is_hidden(entry)) continue;
    const std::string target = unpacked.path() / entry.filename();
    const Descriptor output(open(target.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (output.get() < 0) fail("cannot write {}: {}", target, system_message());
    archive.read(name, [&](std::string_view block) { write_all(output.get(), block, target); });
  }
  try {
    read_files(files_in(unpacked.path(), Reach::kBeside), model);
  } catch (const Error& error) {
    std::string message = error.what();
    for (size_t at = 0; (at = message.find(unpacked.path(), at)) != std::string::npos; at += path.size()) {
      message.replace(at, unpacked.path().size(), path);
    }
    fail_again(error, "{}", message);
  }
  model.assets = read_assets(unpacked.path() + "/");
}

}  // namespace

bool holds_onnx_pair(const std::string& folder) {
  return !holds_weights(folder + "/") &&
         (path_exists(fs::path(folder) / kSettingsFile) || !onnx_files_in(onnx_folder(folder)).empty());
}

void read_onnx_pair(const std::string& path, ModelData& model) {
  if (is_folder(path)) {
    model.assets = read_assets(path + "/");
    return read_files(files_in(path, Reach::kAnywhere), model);
  }
  const auto file = MappedFile::open(path);
  if (identify(file->bytes()) == FileKind::kZip) return read_archive(path, file, model);
  read_files(files_named_in(path, Reach::kAnywhere), model);
}

}  // namespace pliant
