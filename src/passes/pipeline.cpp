#include <chrono>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "base/log.h"
#include "passes/passes.h"

namespace pliant {

void optimise(Plan& plan, const PassOptions& options) {
  const std::vector<std::pair<const char*, std::function<void(Plan&)>>> passes{
      {"inline_views", inline_views},
      {"inline_maps", inline_maps},
      {"recognise_activations", recognise_activations},
      {"choose_layouts", choose_layouts},
      {"absorb_views", absorb_views},
      {"fold_constants", fold_constants},
      {"fuse_epilogues", fuse_epilogues},
      {"recognise_attention", recognise_attention},
      {"assign_precision", [&](Plan& target) { assign_precision(target, options.half_precision); }},
      {"compact_buffers", compact_buffers},
  };
  const char* asked = std::getenv("PLIANT_PASSES");
  const std::string_view debugging = asked != nullptr ? asked : "";

  remove_dead_steps(plan);
  for (const auto& [name, pass] : passes) {
    const auto start = std::chrono::steady_clock::now();
    pass(plan);
    remove_dead_steps(plan);
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    log(LogLevel::kDebug, "{}: {} steps, {:.1f} ms", name, plan.steps.size(), taken.count());
    if (debugging == "print") write_log(LogLevel::kDebug, fmt::format("after {}:\n{}", name, to_string(plan)));
    if (!debugging.empty()) verify(plan);
  }
  verify(plan);
}

}  // namespace pliant
