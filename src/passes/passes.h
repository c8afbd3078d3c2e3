#pragma once

#include "plan/plan.h"

// Each pass is one file. `optimise` lists them in order.
namespace pliant {

struct PrecisionOptions {
  /// The type in which most tensors are stored: float32, float16 or bfloat16.
  DType narrow = DType::kF32;
  /// Patterns for the names of nodes that stay in fp32.
  std::vector<std::string> keep_fp32;
  /// Whether NaN or an infinity that 16 bits may have caused fails the run.
  bool watch = true;
};

/// What the passes need to know about where a plan will run.
struct PassOptions {
  PrecisionOptions precision;
  /// True on a GPU, where fewer and wider steps are worth a second copy of some weights.
  bool launches_are_costly = false;
};

/// Turns a traced plan into one fit to run. PLIANT_PASSES=verify checks it after each pass, and =print also prints it.
void optimise(Plan& plan, const PassOptions& options);

/// Drops steps that no output needs.
void remove_dead_steps(Plan& plan);
/// Gives each check of an index the name of its node, before steps are fused.
void name_index_checks(Plan& plan);
/// Reshapes, transposes, slices, pads and position arithmetic become addressing in the steps that read them.
void inline_views(Plan& plan);
/// x[:, 0] = y, which exporters write as a ScatterND, becomes a Map that picks between the two.
void scatters_to_selects(Plan& plan);
/// Where only one position of an axis is read, only that one is computed.
void narrow_to_demand(Plan& plan);
/// Work on a tensor that was repeated is done once, and its result is repeated.
void hoist_repeats(Plan& plan);
/// Maps that compute the same thing are done once.
void share_equal_maps(Plan& plan);
/// A Map with one reader moves into it. That also gathers the parts of a norm or a softmax into one step.
void inline_maps(Plan& plan);
/// Finds GELU in exporters' spellings.
void recognise_activations(Plan& plan);
/// Gives each Map's result the order of axes that its input has, so channels stay last between convolutions.
void choose_layouts(Plan& plan);
/// A primitive reads through strides where its operand is only a view.
void absorb_views(Plan& plan);
/// (x + c) W becomes x W + c W, which spares writing the sum.
void distribute_constants(Plan& plan);
/// Evaluates the steps that depend on weights alone.
void fold_constants(Plan& plan);
/// A Map that reads each element of a product once becomes that product's stores.
void fuse_epilogues(Plan& plan);
/// MatMul, softmax, MatMul becomes Attention.
void recognise_attention(Plan& plan);
/// Takes a product's name off the other steps, so that each lists only the nodes whose work it does.
void settle_node_names(Plan& plan);
/// The nodes that 16 bits would spoil because an attention's scores are huge: it, and what leads up to it.
std::vector<std::string> nodes_of_sharp_attention(const Plan& plan);
/// Drops the bias of attention's keys. It changes no result, and would take most of their 16 bits.
void centre_keys(Plan& plan);
/// Projections of one tensor into queries, keys and values become one wider product.
void merge_products(Plan& plan);
/// Chooses each buffer's storage type.
void assign_precision(Plan& plan, const PrecisionOptions& options);
/// Maps that walk the same elements become one step with several stores.
void merge_maps(Plan& plan);
/// Makes a 16-bit plan check its outputs, and its last products, for NaN and infinities.
void watch_overflow(Plan& plan, const PrecisionOptions& options);
/// Drops unused buffers and numbers the rest afresh.
void compact_buffers(Plan& plan);

}  // namespace pliant
