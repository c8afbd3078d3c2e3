#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>

#include "serve/models/served_model.h"

namespace pliant::serve {

struct ModelState {
  std::string name;
  /// Empty unless it is ready.
  std::string version;
  /// READY, LOADING or UNAVAILABLE.
  std::string state;
  std::string reason;
};

/// The loaded models. Every method may be called from several threads at once.
///
/// A version that is replaced lives until the last pointer to it is dropped. It is then destroyed by the thread that
/// replaced it, so dropping a pointer never blocks. Do not hold one across `load` or `unload`.
class ModelStore {
 public:
  /// What `loader` gives replaces all versions of `name` in one step. Until then, and if it throws, the old ones serve.
  void load(const std::string& name, const std::function<std::vector<ServedModel>()>& loader);
  void unload(const std::string& name);
  /// Says that a load is coming, so that requests for a model that is not yet there get a 503 and not a 404.
  void expect(const std::string& name);

  bool contains(const std::string& name) const;
  /// An empty version is the latest. Throws an error that says why there is none.
  std::shared_ptr<const ServedModel> find(const std::string& name, const std::string& version = "") const;
  /// By name, and then by version.
  std::vector<std::shared_ptr<const ServedModel>> loaded() const;
  /// The models that are known, and have no version loaded.
  std::vector<ModelState> absent() const;

 private:
  struct Version {
    explicit Version(ServedModel model);
    /// Waits for the others who hold `lent`.
    ~Version();

    ServedModel owned;
    std::future<void> returned;
    std::shared_ptr<const ServedModel> lent;
  };
  struct Entry {
    std::map<int64_t, Version> versions;
    bool is_loading = false;
    /// Why it has no versions.
    std::string reason;
  };

  /// One load or unload at a time.
  std::mutex changing_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace pliant::serve
