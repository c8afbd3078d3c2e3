#include "serve/models/repository.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/identify.h"

namespace pliant::serve {
namespace {

namespace fs = std::filesystem;

/// The first that is there counts.
constexpr std::array kUsualFiles{"model.pliant", "model.onnx", "model.plan"};

/// Sorted, and without the hidden ones.
std::vector<std::string> folders_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && is_folder(entry->path())) names.push_back(name);
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(names);
  return names;
}

/// `path` and all under it, through links, each folder once.
void walk(const fs::path& path, std::set<fs::path>& seen, const std::function<void(const fs::path&)>& visit) {
  visit(path);
  std::error_code error;
  if (!is_folder(path) || !seen.insert(fs::canonical(path, error)).second) return;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error))
    walk(entry->path(), seen, visit);
}

fs::path file_within(const fs::path& folder, const fs::path& name, std::string_view field) {
  if (name.is_absolute() || std::count(name.begin(), name.end(), "..") > 0) {
    fail("{} must lie in {}, and '{}' does not", field, folder.string(), name.string());
  }
  return folder / name;
}

std::vector<int64_t> versions_in(const fs::path& folder) {
  std::vector<int64_t> versions;
  for (const std::string& name : folders_in(folder)) {
    const int64_t number = whole_number(name).value_or(0);
    if (number > 0 && std::to_string(number) == name) versions.push_back(number);
  }
  return versions;
}

std::vector<int64_t> versions_to_serve(const fs::path& folder, const ModelConfig::VersionPolicy& policy) {
  std::vector<int64_t> versions = versions_in(folder);
  if (versions.empty() && is_model_folder(folder.parent_path())) {
    fail("{} is one model's folder: give --model-repository the folder above it", folder.parent_path().string());
  }
  if (versions.empty()) {
    fail("{0} has no version: put the model in {0}/1/model.onnx or {0}/1/model.pliant", folder.string());
  }
  for (const int64_t wanted : policy.versions) {
    if (std::ranges::count(versions, wanted) == 0) fail("its version_policy asks for {}, which is not there", wanted);
  }
  std::ranges::sort(versions, std::greater());
  versions.resize(std::min(versions.size(), policy.latest));
  return policy.versions.empty() ? versions : policy.versions;
}

/// A .pliant file takes the place of the TensorRT engine that has its stem, so that a config may stay as it is.
std::string model_file(const fs::path& version, const std::string& named) {
  std::vector<fs::path> candidates;
  for (const char* file : kUsualFiles) candidates.push_back(version / file);
  if (!named.empty()) candidates = {file_within(version, named, "default_model_filename")};
  const fs::path last = candidates.back();
  const fs::path engine = fs::path(last).replace_extension("pliant");
  const bool is_plan = fs::is_regular_file(last) && identify(MappedFile::open(last)->bytes()) == FileKind::kTensorRt;
  if (is_plan || !path_exists(last)) candidates.back() = engine;
  for (const fs::path& candidate : candidates) {
    // Triton lets model.onnx be a folder, for a model with external weights.
    if (fs::is_regular_file(candidate / "model.onnx")) return candidate / "model.onnx";
    if (!path_exists(candidate)) continue;
    if (candidate != last || last.extension() != ".plan" ||
        identify(MappedFile::open(last)->bytes()) == FileKind::kEngine)
      return candidate;
  }
  if (path_exists(last)) {
    fail(
        "{} is a TensorRT engine, which only TensorRT can read. Replace it from the ONNX file or the checkpoint that "
        "it was built from:\n  pliant build MODEL -o {}",
        last.string(), engine.string());
  }
  if (!named.empty()) fail("there is no {}, which default_model_filename names", last.string());
  if (path_exists(version / "config.json")) return version;
  fail("{} holds neither model.onnx nor model.pliant, and no default_model_filename names another file",
       version.string());
}

void read_labels(const fs::path& folder, TensorConfig& output) {
  std::string text = read_text(file_within(folder, output.label_filename, "label_filename"));
  std::erase(text, '\r');
  for (const std::string_view line : split(text, '\n')) output.labels.emplace_back(trimmed(line));
  while (!output.labels.empty() && output.labels.back().empty()) output.labels.pop_back();
}

}  // namespace

std::vector<std::string> models_in(const fs::path& repository) { return folders_in(repository); }

bool is_model_folder(const fs::path& folder) {
  return std::ranges::any_of(versions_in(folder), [&](int64_t version) {
    return std::ranges::any_of(kUsualFiles,
                               [&](const char* file) { return path_exists(folder / std::to_string(version) / file); });
  });
}

ModelFolder read_model_folder(const fs::path& folder) {
  ModelFolder model;
  if (const fs::path path = folder / "config.pbtxt"; path_exists(path)) {
    model.config_text = read_text(path);
    try {
      model.config = read_config(model.config_text);
    } catch (const Error& error) {
      fail("{}: {}", path.string(), error.what());
    }
    if (!model.config.name.empty() && model.config.name != folder.filename()) {
      fail("{} names the model '{}', but its folder is '{}'", path.string(), model.config.name,
           folder.filename().string());
    }
  }
  for (TensorConfig& output : model.config.outputs) {
    if (!output.label_filename.empty()) read_labels(folder, output);
  }
  for (const int64_t version : versions_to_serve(folder, model.config.version_policy))
    model.files[version] = model_file(folder / std::to_string(version), model.config.default_model_filename);
  return model;
}

void check_confined(const fs::path& folder) {
  const fs::path repository = fs::canonical(folder.parent_path());
  std::set<fs::path> seen;
  walk(folder, seen, [&](const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (error ||
        std::mismatch(repository.begin(), repository.end(), real.begin(), real.end()).first == repository.end())
      return;
    fail("{} is a link that leads out of the repository, which a load over the network does not follow", path.string());
  });
}

std::string fingerprint_of(const fs::path& path) {
  std::set<fs::path> seen;
  std::vector<std::string> lines;
  walk(path, seen, [&](const fs::path& each) {
    std::error_code error;
    const auto time = fs::last_write_time(each, error).time_since_epoch().count();
    lines.push_back(fmt::format("{} {} {}", each.string(), fs::file_size(each, error), time));
  });
  std::ranges::sort(lines);
  return join(lines, "\n");
}

}  // namespace pliant::serve
