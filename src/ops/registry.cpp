#include "ops/registry.h"

#include <mutex>

namespace pliant {
namespace {

const Operator* find_in(const Registry& registry, const Node& node) {
  auto found = registry.find(node.domain.empty() ? node.op : node.domain + "::" + node.op);
  if (found == registry.end()) found = registry.find("*::" + node.op);
  return found != registry.end() ? &found->second : nullptr;
}

/// Entries are never changed or removed, so a pointer to one outlasts the lock.
struct UserOperators {
  std::mutex mutex;
  Registry registry;
};

UserOperators& user_operators() {
  static UserOperators all;
  return all;
}

}  // namespace

const Registry& operators() {
  static const Registry registry = [] {
    Registry all;
    for (const auto add :
         {add_attention_operators, add_control_operators,    add_convolution_operators, add_cumulative_operators,
          add_deform_operators,    add_determinant_operator, add_elementwise_operators, add_feature_operators,
          add_gather_operators,    add_generator_operators,  add_grid_operators,        add_integer_product_operators,
          add_nms_plugins,         add_norm_operators,       add_pool_operators,        add_product_operators,
          add_quantise_operators,  add_rearrange_operators,  add_recurrent_operators,   add_reduce_operators,
          add_reshape_operators,   add_resize_operators,     add_roi_operators,         add_select_operators,
          add_sequence_operators,  add_slice_operators,      add_state_operators}) {
      add(all);
    }
    return all;
  }();
  return registry;
}

const Operator* find_operator(const Node& node) {
  if (const Operator* built_in = find_in(operators(), node)) return built_in;
  const std::lock_guard lock(user_operators().mutex);
  return find_in(user_operators().registry, node);
}

bool is_elementwise(const Node& node) {
  static const Registry elementwise = [] {
    Registry registry;
    add_elementwise_operators(registry);
    return registry;
  }();
  return find_in(elementwise, node) != nullptr;
}

void add_user_operator(const std::string& name, Operator function) {
  const size_t colons = name.rfind("::");
  const Node node =
      colons == name.npos ? Node{.op = name} : Node{.op = name.substr(colons + 2), .domain = name.substr(0, colons)};
  if (node.op.empty()) fail("an operator needs a name, such as 'Type' or 'domain::Type', not '{}'", name);
  if (find_in(operators(), node) != nullptr) fail("the operator '{}' is built in, and cannot be registered", name);
  const std::string key = (node.domain.empty() ? "*" : node.domain) + "::" + node.op;
  const std::lock_guard lock(user_operators().mutex);
  if (!user_operators().registry.emplace(key, std::move(function)).second)
    fail("the operator '{}' is registered already", name);
}

}  // namespace pliant
