#include "pliant/plugin.h"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "base/file.h"
#include "formats/identify.h"
#include "ops/registry.h"
#include "ops/user_operators.h"

namespace pliant {
namespace {

/// The same function, but what it throws names the operator.
template <typename Result, typename Argument>
std::function<Result(Argument)> naming_faults(const std::string& name, std::function<Result(Argument)> function) {
  if (!function) return nullptr;
  return [name, inner = std::move(function)](Argument argument) {
    try {
      return inner(argument);
    } catch (const Error&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(ErrorKind::kInternal,
                  fmt::format("the registered operator '{}' threw an exception: {}", name, error.what()));
    }
  };
}

}  // namespace

void register_operator(const std::string& name, SubgraphOperator subgraph) {
  if (!subgraph) fail("the operator '{}' has no function", name);
  add_user_operator(name, as_operator(naming_faults(name, std::move(subgraph))));
}

void register_operator(const std::string& name, KernelOperator kernel) {
  if (!kernel.shape_rule || !kernel.run_on_host) fail("the operator '{}' needs a shape_rule and a run_on_host", name);
  kernel.shape_rule = naming_faults(name, std::move(kernel.shape_rule));
  kernel.run_on_host = naming_faults(name, std::move(kernel.run_on_host));
  kernel.plan_for_cuda = naming_faults(name, std::move(kernel.plan_for_cuda));
  add_user_operator(name, as_operator(std::move(kernel)));
}

void load_plugin(const std::string& path) {
  static std::recursive_mutex mutex;
  static std::set<void*> loaded;
  const std::lock_guard lock(mutex);
  // With no folder in its name, it would be sought among the system's libraries. It is never closed.
  void* library = dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string reason = dlerror();
    if (path_exists(path)) refuse_stand_in(path, MappedFile::open(path)->bytes(), "a plugin");
    fail("cannot load the plugin {}: {}", path, reason);
  }
  if (loaded.contains(library)) return;
  const auto enter =
      reinterpret_cast<decltype(&pliant_register_operators)>(dlsym(library, "pliant_register_operators"));
  if (enter == nullptr) fail("{} is no plugin of pliant's: it does not define pliant_register_operators", path);
  enter();
  loaded.insert(library);
}

}  // namespace pliant
