#pragma once

#include <functional>
#include <map>
#include <string>

#include "ops/op_context.h"

namespace pliant {

constexpr int kOldestOpset = 7;
constexpr int kNewestOpset = 29;

/// An operator is one function. It reads its attributes, states its conditions and writes its outputs as primitives, so
/// its shape rule, its folding and its lowering cannot disagree.
using Operator = std::function<Outputs(OpContext&)>;
/// By name, after "domain::" for an operator that is not ONNX's own. "*::" is any domain, as TensorRT finds plugins.
using Registry = std::map<std::string, Operator, std::less<>>;

const Registry& operators();
/// Null if the node's operator is not supported.
const Operator* find_operator(const Node& node);
/// Whether each element of the node's outputs comes from the same place in its inputs, once they are broadcast.
bool is_elementwise(const Node& node);
/// As register_operator in pliant/plugin.h.
void add_user_operator(const std::string& name, Operator function);

// One for each file of operators.
void add_attention_operators(Registry& registry);
void add_control_operators(Registry& registry);
void add_convolution_operators(Registry& registry);
void add_cumulative_operators(Registry& registry);
void add_deform_operators(Registry& registry);
void add_determinant_operator(Registry& registry);
void add_elementwise_operators(Registry& registry);
void add_feature_operators(Registry& registry);
void add_gather_operators(Registry& registry);
void add_generator_operators(Registry& registry);
void add_grid_operators(Registry& registry);
void add_integer_product_operators(Registry& registry);
void add_nms_plugins(Registry& registry);
void add_norm_operators(Registry& registry);
void add_pool_operators(Registry& registry);
void add_product_operators(Registry& registry);
void add_quantise_operators(Registry& registry);
void add_rearrange_operators(Registry& registry);
void add_recurrent_operators(Registry& registry);
void add_reduce_operators(Registry& registry);
void add_reshape_operators(Registry& registry);
void add_resize_operators(Registry& registry);
void add_roi_operators(Registry& registry);
void add_select_operators(Registry& registry);
void add_sequence_operators(Registry& registry);
void add_slice_operators(Registry& registry);
void add_state_operators(Registry& registry);

}  // namespace pliant
