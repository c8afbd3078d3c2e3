#include "pliant/plugin.h"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "ops/registry.h"
#include "ops/user_operators.h"

namespace pliant {

void register_operator(const std::string& name, SubgraphOperator subgraph) {
  if (!subgraph) fail("the operator '{}' has no function", name);
  add_user_operator(name, as_operator(std::move(subgraph)));
}

void register_operator(const std::string& name, KernelOperator kernel) {
  if (!kernel.shape_rule || !kernel.run_on_host) fail("the operator '{}' needs a shape_rule and a run_on_host", name);
  add_user_operator(name, as_operator(std::move(kernel)));
}

void load_plugin(const std::string& path) {
  static std::recursive_mutex mutex;
  static std::set<void*> loaded;
  const std::lock_guard lock(mutex);
  // With no folder in its name, it would be sought among the system's libraries. It is never closed.
  void* library = dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load the plugin {}: {}", path, dlerror());
  if (loaded.contains(library)) return;
  const auto enter =
      reinterpret_cast<decltype(&pliant_register_operators)>(dlsym(library, "pliant_register_operators"));
  if (enter == nullptr) fail("{} is no plugin of pliant's: it does not define pliant_register_operators", path);
  enter();
  loaded.insert(library);
}

}  // namespace pliant
