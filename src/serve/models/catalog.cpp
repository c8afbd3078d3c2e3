#include "serve/models/catalog.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/private_copies.h"
#include "base/text.h"
#include "interop/engine_settings.h"
#include "interop/profile/triton_config.h"
#include "serve/models/endpoint.h"
#include "serve/models/repository.h"
#include "serve/status.h"

namespace pliant::serve {
namespace {

namespace fs = std::filesystem;

/// Without NAME=, a model is called by its file's stem, its folder, or the last part of its Hugging Face id.
std::pair<std::string, std::string> name_and_source(const std::string& word) {
  const size_t sign = word.find('=');
  if (sign != std::string::npos && sign > 0 && word.find('/') > sign && !path_exists(word)) {
    return {word.substr(0, sign), word.substr(sign + 1)};
  }
  fs::path path = word.empty() ? fs::path() : fs::absolute(word).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return {path_exists(word) && !is_folder(word) ? path.stem() : path.filename(), word};
}

/// A checkpoint is a folder too, and its reader would ask for a config.json.
void check_is_not_tritons(const fs::path& source) {
  if (!is_folder(source) || path_exists(source / "config.json")) return;
  if (is_model_folder(source)) {
    fail("{} is a model's folder in a Triton repository: give --model-repository the folder above it", source.string());
  }
  if (std::ranges::any_of(models_in(source), [&](const std::string& name) { return is_model_folder(source / name); })) {
    fail("{0} is a Triton repository: serve it with --model-repository {0}", source.string());
  }
}

/// A new version is often copied over the old one's file.
Model load_copy(const std::string& source) {
  const PrivateCopies copies;
  try {
    return Model::load(source);
  } catch (const Error&) {
    check_is_not_tritons(source);
    throw;
  }
}

void check_config(const Contract& contract, const std::string& name, const std::string& text) {
  const interop::Report report = interop::check_triton_config(contract, text);
  for (const std::string& warning : report.warnings) log(LogLevel::kInfo, "{}: {}", name, warning);
  if (report.ok()) return;
  std::vector<std::string> messages;
  for (const Problem& problem : report.problems) messages.push_back(problem.message);
  fail("its config.pbtxt does not fit the model: {}\n'pliant check MODEL --profile config.pbtxt' gives a corrected one",
       join(messages, "\n"));
}

}  // namespace

Catalog::Catalog(const std::vector<std::string>& models, const std::vector<std::string>& repositories,
                 ServingSettings settings, Health& health)
    : repositories_(repositories.begin(), repositories.end()), settings_(std::move(settings)), health_(health) {
  std::set<std::string> taken;
  const auto take = [&](const std::string& name) {
    if (!taken.insert(name).second) fail("two models are called '{}'; give a file another name with NAME=MODEL", name);
  };
  for (const std::string& word : models) take(files_.insert(name_and_source(word)).first->first);
  for (const fs::path& repository : repositories_) {
    const std::vector<std::string> names = models_in(repository);
    std::ranges::for_each(names, take);
    if (names.empty()) {
      log(LogLevel::kWarning, "the repository {} has no model yet: each needs a folder, as in {}", repository.string(),
          (repository / "NAME/1/model.onnx").string());
    }
  }
}

std::vector<std::string> Catalog::names() const {
  std::set<std::string> names;
  for (const auto& [name, source] : files_) names.insert(name);
  for (const fs::path& repository : repositories_) {
    for (const std::string& name : models_in(repository)) names.insert(name);
  }
  return {names.begin(), names.end()};
}

/// The name is only ever compared with those of the folders, so it cannot be a path.
fs::path Catalog::folder_of(const std::string& name) const {
  for (const fs::path& repository : repositories_) {
    if (std::ranges::count(models_in(repository), name) > 0) return repository / name;
  }
  fail_with(404, "the repository has no model '{}'{}", name, suggestion(name, names()));
}

std::string Catalog::fingerprint(const std::string& name) const {
  return fingerprint_of(is_named_file(name) ? fs::path(files_.at(name)) : folder_of(name));
}

std::vector<ServedModel> Catalog::load(const std::string& name, bool is_confined) const {
  ModelFolder folder;
  if (is_named_file(name)) {
    folder.files[1] = files_.at(name);
  } else {
    if (is_confined) check_confined(folder_of(name));
    folder = read_model_folder(folder_of(name));
  }
  EngineOptions options = settings_.engine;
  for (const auto& [key, value] : folder.config.parameters) {
    if (!interop::apply_setting(options, key, value)) log(LogLevel::kInfo, "{}: passing over '{}'", name, key);
  }
  for (const std::string& setting : folder.config.unheeded)
    log(LogLevel::kWarning, "{}: pliant passes over {} in its config", name, setting);

  std::vector<ServedModel> versions;
  for (const auto& [version, file] : folder.files) {
    const Model model = load_copy(file);
    const bool serves_all = options.graph.empty() && folder.config.leaves_shapes_open();
    const std::vector<std::string> graphs = serves_all ? model.graph_names() : std::vector{options.graph};
    ServedModel& served = versions.emplace_back(ServedModel{name, version});
    for (const std::string& graph : graphs) {
      Contract contract(model, graph);
      if (!folder.config.leaves_shapes_open()) check_config(contract, name, folder.config_text);
      ModelConfig config = folder.config;
      config.name = graphs.size() > 1 ? name + "." + graph : name;
      EngineOptions own = options;
      own.graph = graph;
      std::vector<Placement> placements = place(model, own, config, settings_);
      served.endpoints.push_back(std::make_shared<Endpoint>(std::move(contract), std::move(config), version,
                                                            std::move(placements), settings_, health_));
    }
  }
  return versions;
}

}  // namespace pliant::serve
