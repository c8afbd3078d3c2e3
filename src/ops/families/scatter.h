#pragma once

#include "ops/op_context.h"

// How ScatterND and ScatterElements write. Their inputs are the data, the indices and the updates.
namespace pliant {

/// Whether a ScatterND replaces places that are all different, so that the order of its writes cannot matter.
bool is_plain_assignment(OpContext& op);

/// How many of the last axes a ScatterElements along `axis` writes whole, because its indices are only repeated there.
size_t repeated_last_axes(OpContext& op, size_t axis);

/// Applies the updates one after another, with the node's reduction. `listed` is their shape but for the last
/// `whole_axes`, which they share with the data. `place` gives the load of the data that an update goes to.
Value scatter_in_order(OpContext& op, const Dims& listed, size_t whole_axes,
                       const std::function<Expr(const Value&, const Dims&)>& place);

}  // namespace pliant
