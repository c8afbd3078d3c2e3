#include "ops/compose.h"
#include "ops/registry.h"
#include "ops/routines.h"

namespace pliant {
namespace {

Outputs determinant(OpContext& op) {
  const Value& x = op.input(0, 2);
  expect_real(x);
  const size_t batch_axes = x.rank() - 2;
  op.tracer.require_equal(x.size(batch_axes), x.size(batch_axes + 1), "needs square matrices");
  const DType type = compute_type(x.type);
  const Value result = run_routine(op.tracer, Determinant{}, {converted(op.tracer, x, type)},
                                   {{type, slice_of(x.shape, 0, batch_axes)}})[0];
  return {converted(op.tracer, result, x.type)};
}

}  // namespace

void add_determinant_operator(Registry& registry) { registry["Det"] = determinant; }

}  // namespace pliant
