#include <chrono>
#include <functional>
#include <string_view>

#include "base/environment.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "passes/passes.h"

namespace pliant {

void optimise(Plan& plan, const PassOptions& options) {
  using Pass = std::function<void(Plan&)>;
  const auto if_launches_are_costly = [&](const Pass& pass) { return options.launches_are_costly ? pass : nullptr; };
  PrecisionOptions precision = options.precision;
  const auto if_narrow = [&](const Pass& pass) { return precision.narrow != DType::kF32 ? pass : nullptr; };
  const auto keep_sharp_attention = [&](const Plan& target) {
    for (std::string& node : nodes_of_sharp_attention(target)) precision.keep_fp32.push_back(std::move(node));
  };
  const std::vector<std::pair<const char*, Pass>> passes{
      {"name_index_checks", name_index_checks},
      {"inline_views", inline_views},
      {"scatters_to_selects", scatters_to_selects},
      {"narrow_to_demand", narrow_to_demand},
      {"hoist_repeats", hoist_repeats},
      {"share_equal_maps", share_equal_maps},
      {"inline_maps", inline_maps},
      {"recognise_activations", recognise_activations},
      {"choose_layouts", choose_layouts},
      {"absorb_views", absorb_views},
      {"distribute_constants", if_launches_are_costly(distribute_constants)},
      {"fold_constants", fold_constants},
      {"fuse_epilogues", fuse_epilogues},
      {"recognise_attention", recognise_attention},
      {"settle_node_names", settle_node_names},
      {"keep_sharp_attention", if_narrow(keep_sharp_attention)},
      {"centre_keys", if_narrow(centre_keys)},
      {"merge_products", if_launches_are_costly(merge_products)},
      {"fold_constants", fold_constants},  // again, for the biases that the last passes have made
      {"assign_precision", [&](Plan& target) { assign_precision(target, precision); }},
      {"merge_maps", if_launches_are_costly(merge_maps)},
      {"watch_overflow", [&](Plan& target) { watch_overflow(target, precision); }},
      {"compact_buffers", compact_buffers},
  };
  const std::string debugging = variable("PLIANT_PASSES");

  remove_dead_steps(plan);
  for (const auto& [name, pass] : passes) {
    if (!pass) continue;
    allow_interrupt();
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
