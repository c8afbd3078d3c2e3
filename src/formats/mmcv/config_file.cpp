#include "formats/mmcv/config_file.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/config.h"
#include "formats/identify.h"
#include "formats/mmcv/python_values.h"

namespace pliant::mmcv {
namespace {

using nlohmann::json;

constexpr int kMostFiles = 100;

/// As mmcv merges: dicts key by key unless one says _delete_=True, and anything else as a whole.
void merge_into(json& base, json changes) {
  const bool is_dict = changes.is_object() && !needs_python(changes);
  const bool replaces = is_dict && changes.value("_delete_", json()) == true;
  if (is_dict) changes.erase("_delete_");
  if (!is_dict || replaces || !base.is_object()) {
    base = std::move(changes);
    return;
  }
  for (auto& [key, value] : changes.items()) merge_into(base[key], std::move(value));
}

/// The value at a path such as "data.test.pipeline", or null.
json find(const json& root, std::string_view path) {
  if (needs_python(root)) require_readable(root);
  const std::string key(path.substr(0, path.find('.')));
  if (!root.is_object() || !root.contains(key)) return nullptr;
  return key.size() == path.size() ? root[key] : find(root[key], path.substr(key.size() + 1));
}

json first_of(const json& root, std::initializer_list<std::string_view> paths) {
  for (const std::string_view path : paths) {
    if (json value = find(root, path); !value.is_null()) return value;
  }
  return nullptr;
}

void drop_training_settings(json& part) {
  if (!part.is_object()) return;
  for (auto entry = part.begin(); entry != part.end();) {
    const std::string& key = entry.key();
    const bool trains = key.starts_with("loss") || key == "init_cfg" || key == "pretrained" || key == "train_cfg" ||
                        key == "batch_augments";
    if (!trains) drop_training_settings(*entry);
    entry = trains ? part.erase(entry) : std::next(entry);
  }
}

void add_steps(const json& pipeline, json& steps) {
  for (json step : pipeline) {
    if (needs_python(step)) require_readable(step);
    if (!step.is_object()) continue;
    const json inner = find(step, "transforms");
    for (const char* key : {"transforms", "backend_args", "file_client_args"}) step.erase(key);
    steps[std::to_string(steps.size())] = step;
    if (inner.is_structured()) add_steps(needs_python(inner) ? json::array({inner}) : inner, steps);
  }
}

json test_pipeline(const json& config) {
  const json deployed = find(config, "pipeline.tasks");
  const json pipeline =
      deployed.is_array() && !deployed.empty()
          ? find(deployed[0], "transforms")
          : first_of(config, {"test_dataloader.dataset.pipeline", "data.test.pipeline", "test_pipeline"});
  if (needs_python(pipeline)) require_readable(pipeline);
  json steps = json::object();
  if (pipeline.is_array()) add_steps(pipeline, steps);
  return steps;
}

class Loader {
 public:
  json load(const std::string& path) {
    if (++files_ > kMostFiles) fail("{} has more than {} _base_ files, or names itself among them", path, kMostFiles);
    return parse(read_text(path), path);
  }

  json parse(std::string_view text, const std::string& name) {
    const BaseLoader load_base = [&](const json& names) { return load_bases(names, name); };
    json config = json::object();
    json own;
    if (identify(text) == FileKind::kJson || extension_of(name) == "json") {
      own = parse_json_object(text, name);
      if (own.contains("_base_")) config = load_base(own["_base_"]);
    } else if (identify(text) != FileKind::kUnknown || text.find('\0') != std::string_view::npos) {
      fail_wrong_kind(name, text, "an mmdetection config");
    } else {
      own = python_variables(text, name, load_base, config);
    }
    merge_into(config, std::move(own));
    return config;
  }

  std::string for_inference(const json& config, const std::string& name) const {
    json model = find(config, "model");
    drop_training_settings(model);
    const json pipeline = test_pipeline(config);
    const bool is_deployed = config.contains("pipeline");
    if (pipeline.empty() || (!is_deployed && !find(model, "type").is_string())) {
      const char* lacking =
          pipeline.empty() && !find(model, "type").is_null() ? "test pipeline" : "'model' with a 'type'";
      if (missing_.empty()) fail("{} is not a whole mmdetection config: it has no {}", name, lacking);
      fail("{} has no {} without its _base_ {}, which cannot be found. {}", name, lacking, quoted_list(missing_),
           how_to_dump(name));
    }
    if (!missing_.empty()) {
      log(LogLevel::kWarning, "{} is read without its _base_ {}, which cannot be found", name, quoted_list(missing_));
    }
    if (model.is_object() && find(model, "test_cfg").is_null()) model["test_cfg"] = find(config, "test_cfg");
    json parts{{"model", model}, {"pipeline", pipeline}};
    require_readable(parts);
    // Names are not worth a refusal: the checkpoint usually has them too.
    const json classes = first_of(
        config, {"test_dataloader.dataset.metainfo.classes", "data.test.classes", "metainfo.classes", "classes"});
    const auto is_string = [](const json& value) { return value.is_string(); };
    if (classes.is_array() && std::ranges::all_of(classes, is_string)) parts["classes"] = classes;
    return parts.dump(-1, ' ', false, json::error_handler_t::replace);
  }

 private:
  json load_bases(const json& names, const std::string& file) {
    json all = json::object();
    for (const json& name : names.is_array() ? names : json::array({names})) {
      if (!name.is_string()) fail("in {}, _base_ must be a file's name or a list of them", file);
      std::string relative = name.get<std::string>();
      std::ranges::replace(relative, '\\', '/');
      const std::string path = std::filesystem::path(file).parent_path() / relative;
      if (path_exists(path)) {
        merge_into(all, load(path));
      } else {
        missing_.push_back(relative);
      }
    }
    return all;
  }

  int files_ = 0;
  std::vector<std::string> missing_;
};

}  // namespace

std::string read_inference_config(const std::string& path) {
  Loader loader;
  return loader.for_inference(loader.load(path), path);
}

std::string parse_inference_config(std::string_view text, const std::string& name) {
  Loader loader;
  return loader.for_inference(loader.parse(text, name), name);
}

}  // namespace pliant::mmcv
