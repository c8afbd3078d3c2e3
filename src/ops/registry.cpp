#include "ops/registry.h"

namespace pliant {

const Registry& operators() {
  static const Registry registry = [] {
    Registry all;
    for (const auto add : {add_attention_operators, add_control_operators,     add_convolution_operators,
                           add_deform_operators,    add_elementwise_operators, add_gather_operators,
                           add_generator_operators, add_grid_operators,        add_integer_product_operators,
                           add_norm_operators,      add_pool_operators,        add_product_operators,
                           add_quantise_operators,  add_rearrange_operators,   add_reduce_operators,
                           add_reshape_operators,   add_resize_operators,      add_roi_operators,
                           add_select_operators,    add_slice_operators,       add_state_operators}) {
      add(all);
    }
    return all;
  }();
  return registry;
}

const Operator* find_operator(const Node& node) {
  const auto found = operators().find(node.domain.empty() ? node.op : node.domain + "::" + node.op);
  return found != operators().end() ? &found->second : nullptr;
}

bool has_shape_rule_only(const Node& node) { return node.op == "NonZero" || node.op == "NonMaxSuppression"; }

}  // namespace pliant
