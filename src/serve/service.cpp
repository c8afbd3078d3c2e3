#include "serve/service.h"

#include <algorithm>
#include <climits>

#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "serve/status.h"

namespace pliant::serve {
namespace {

int worker_count() { return std::clamp(static_cast<int>(usable_cores()), 4, 16); }

/// What an operator wants in the log, though nothing is wrong.
void announce(const std::string& line) {
  if (log_enabled(LogLevel::kWarning)) write_log(LogLevel::kInfo, line);
}

}  // namespace

Service::Service(const std::vector<std::string>& models, const std::vector<std::string>& repositories, ControlMode mode,
                 ServingSettings settings)
    : mode_(mode), catalog_(models, repositories, std::move(settings), health_), workers_(worker_count(), 1024) {}

void Service::load_at_start(const std::vector<std::string>& chosen) {
  std::vector<std::string> names = catalog_.names();
  for (const std::string& name : chosen) {
    if (name == "*" || std::ranges::count(names, name) > 0) continue;
    fail("--load-model {0}: the repository has no model '{0}'{1}", name, suggestion(name, names));
  }
  if (mode_ == ControlMode::kExplicit && std::ranges::count(chosen, "*") == 0) {
    std::erase_if(names,
                  [&](auto& name) { return !catalog_.is_named_file(name) && std::ranges::count(chosen, name) == 0; });
  }
  for (const std::string& name : names) store_.expect(name);
  size_t failures = 0;
  for (const std::string& name : names) {
    if (mode_ == ControlMode::kPoll) loaded_prints_[name] = catalog_.fingerprint(name);
    try {
      load_and_report(name, false);
    } catch (const std::exception& error) {
      // With no way to load anything later, there is nothing to serve.
      const bool is_hopeless = ++failures == names.size() && mode_ == ControlMode::kNone;
      if (is_hopeless && names.size() == 1) throw;
      log(LogLevel::kWarning, "cannot load '{}': {}", name, error.what());
      if (is_hopeless) fail("none of the {} models could be loaded", names.size());
    }
  }
}

void Service::poll() {
  std::map<std::string, std::string> prints;
  try {
    for (const std::string& name : catalog_.names()) prints[name] = catalog_.fingerprint(name);
  } catch (const std::exception& error) {
    return log(LogLevel::kWarning, "the models stay as they are, since {}", error.what());
  }
  for (const auto& [name, print] : prints) {
    // Files that changed since the last look may still be being written.
    if (print != seen_prints_[name] || std::exchange(loaded_prints_[name], print) == print) continue;
    try {
      load_and_report(name, false);
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, "cannot load '{}': {}", name, error.what());
    }
  }
  std::erase_if(loaded_prints_, [&](const auto& model) {
    if (prints.contains(model.first)) return false;
    store_.unload(model.first);
    announce(fmt::format("unloaded {}", model.first));
    return true;
  });
  seen_prints_ = std::move(prints);
}

void Service::load_and_report(const std::string& name, bool is_confined) {
  std::vector<std::string> lines;
  store_.load(name, [&] {
    std::vector<ServedModel> versions = health_.watch([&] { return catalog_.load(name, is_confined); });
    for (const ServedModel& model : versions) {
      for (const std::shared_ptr<Endpoint>& each : model.endpoints)
        lines.push_back(fmt::format("loaded {} version {}: {}", each->name(), each->version(), each->summary()));
    }
    return versions;
  });
  announce(join(lines, "\n"));
}

void Service::check_control() const {
  if (mode_ == ControlMode::kExplicit) return;
  fail_with(403, "clients may load and unload models only if the server is started with --model-control-mode explicit");
}

void Service::load(const std::string& name) {
  check_control();
  const std::vector<std::string> names = catalog_.names();
  if (std::ranges::count(names, name) == 0) {
    fail_with(404, "failed to load '{}': the repository has no such model{}", name, suggestion(name, names));
  }
  try {
    load_and_report(name, true);
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, "cannot load '{}': {}", name, error.what());
    fail_with(failure_of(std::current_exception()).status, "failed to load '{}': {}", name, error.what());
  }
}

void Service::unload(const std::string& name) {
  check_control();
  if (!store_.contains(name)) return;
  store_.unload(name);
  announce(fmt::format("unloaded {}", name));
}

void Service::begin_stopping() {
  is_ready_ = false;
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints()) endpoint->hurry();
}

/// A model's name may hold a dot as well as a graph's.
std::string Service::stored_name(const std::string& model) const {
  for (std::string name = model;; name.erase(name.rfind('.'))) {
    if (store_.contains(name)) return name;
    if (name.rfind('.') == std::string::npos || name.size() > NAME_MAX) return model;
  }
}

bool Service::is_ready(const std::string& model, const std::string& version) const {
  try {
    return health_.is_live() &&
           (store_.contains(model) ? store_.find(model, version) != nullptr : find(model, version) != nullptr);
  } catch (const StatusError&) {
    return false;
  }
}

std::shared_ptr<Endpoint> Service::find(const std::string& model, const std::string& version) const {
  const std::shared_ptr<const ServedModel> served = store_.find(stored_name(model), version);
  std::vector<std::string> names;
  for (const std::shared_ptr<Endpoint>& endpoint : served->endpoints) {
    if (endpoint->name() == model) return {served, endpoint.get()};
    names.push_back(endpoint->name());
  }
  fail_with(404, "Request for unknown model: '{}' is not found; '{}' is served as {}", model, served->name,
            quoted_list(names));
}

std::vector<std::shared_ptr<Endpoint>> Service::endpoints(const std::string& model) const {
  std::vector<std::shared_ptr<Endpoint>> found;
  for (const std::shared_ptr<const ServedModel>& served : store_.loaded()) {
    for (const std::shared_ptr<Endpoint>& endpoint : served->endpoints) {
      if (model.empty() || endpoint->name() == model) found.emplace_back(served, endpoint.get());
    }
  }
  return found;
}

std::vector<ModelState> Service::index() const {
  std::vector<ModelState> states = store_.absent();
  for (const std::shared_ptr<Endpoint>& each : endpoints()) states.push_back({each->name(), each->version(), "READY"});
  for (const std::string& name : catalog_.names()) {
    if (!store_.contains(name)) states.push_back({name, "", "UNAVAILABLE", "unloaded"});
  }
  std::ranges::stable_sort(states, {}, &ModelState::name);
  return states;
}

void Service::infer(Inference request, Done done) {
  health_.check();
  std::shared_ptr<Endpoint> endpoint = find(request.model, request.version);
  if (endpoint->submit(request, done, false)) return;
  post([endpoint = std::move(endpoint), request = std::move(request), done = std::move(done)] {
    try {
      endpoint->submit(request, done, true);
    } catch (...) {
      done({}, std::current_exception());
    }
  });
}

}  // namespace pliant::serve
