#include "serve/models/store.h"

#include "base/text.h"
#include "serve/status.h"

namespace pliant::serve {

ModelStore::Version::Version(ServedModel model) : owned(std::move(model)) {
  const auto last_drop = std::make_shared<std::promise<void>>();
  returned = last_drop->get_future();
  lent = {&owned, [last_drop](const ServedModel*) { last_drop->set_value(); }};
}

ModelStore::Version::~Version() {
  lent.reset();
  returned.wait();
}

void ModelStore::load(const std::string& name, const std::function<std::vector<ServedModel>()>& loader) {
  const std::lock_guard change(changing_);
  expect(name);
  std::map<int64_t, Version> versions;
  try {
    for (ServedModel& model : loader()) versions.try_emplace(int64_t{model.version}, std::move(model));
  } catch (...) {
    const std::lock_guard lock(mutex_);
    entries_[name].is_loading = false;
    entries_[name].reason = failure_of(std::current_exception()).message;
    throw;
  }
  // The lock is released before `versions`, by then the old ones, are waited for.
  const std::lock_guard lock(mutex_);
  entries_[name].versions.swap(versions);
  entries_[name].is_loading = false;
}

void ModelStore::unload(const std::string& name) {
  const std::lock_guard change(changing_);
  Entry old{.reason = "unloaded"};
  const std::lock_guard lock(mutex_);
  if (const auto entry = entries_.find(name); entry != entries_.end()) std::swap(entry->second, old);
}

void ModelStore::expect(const std::string& name) {
  const std::lock_guard lock(mutex_);
  entries_[name].is_loading = true;
}

bool ModelStore::contains(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(name);
}

std::shared_ptr<const ServedModel> ModelStore::find(const std::string& name, const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  std::vector<std::string> known;
  if (found == entries_.end()) {
    for (const auto& [other, entry] : entries_) known.push_back(other);
    fail_with(404, "Request for unknown model: '{}' is not found{}", name, suggestion(name, known));
  }
  const Entry& entry = found->second;
  if (entry.versions.empty() && entry.is_loading) fail_with(503, "the model '{}' is still loading", name);
  if (entry.versions.empty()) {
    fail_with(404, "Request for unknown model: '{}' has no available versions: {}", name, entry.reason);
  }
  if (version.empty()) return entry.versions.rbegin()->second.lent;
  for (const auto& [number, loaded] : entry.versions) {
    if (known.emplace_back(std::to_string(number)) == version) return loaded.lent;
  }
  fail_with(404, "Request for unknown model: '{}' version {} is not found; it has {}", name, version,
            join(known, ", "));
}

std::vector<std::shared_ptr<const ServedModel>> ModelStore::loaded() const {
  std::vector<std::shared_ptr<const ServedModel>> models;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    for (const auto& [number, version] : entry.versions) models.push_back(version.lent);
  }
  return models;
}

std::vector<ModelState> ModelStore::absent() const {
  std::vector<ModelState> states;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (!entry.versions.empty()) continue;
    states.push_back({name, "", entry.is_loading ? "LOADING" : "UNAVAILABLE", entry.is_loading ? "" : entry.reason});
  }
  return states;
}

}  // namespace pliant::serve
