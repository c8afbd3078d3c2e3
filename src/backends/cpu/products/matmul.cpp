#include "backends/cpu/prepare.h"
#include "backends/cpu/products/gemm_kernel.h"
#include "backends/cpu/products/matrices.h"
#include "backends/cpu/simd/elementwise.h"

namespace pliant::cpu {
namespace {

class MatMulKernel final : public GemmKernel {
 public:
  MatMulKernel(const Matrices& a, const Matrices& b, std::shared_ptr<const PackedMatrix> packed, const Layout& epilogue,
               const Machine& machine)
      : GemmKernel({.count = a.count(),
                    .rows = a.rows(),
                    .depth = a.columns(),
                    .columns = b.columns(),
                    .copies_left = a.column_stride() != 1},
                   std::move(packed), epilogue, machine),
        a_(a),
        b_(b) {}

 private:
  Rows left(const Frame& frame, const BlockRange& block, float* room, int64_t stride) const override {
    const float* from = a_.at(frame, block.product, block.first, block.first_depth);
    if (a_.column_stride() == 1) return {from, a_.row_stride()};
    copy_matrix(from, a_.row_stride(), a_.column_stride(), room, stride, block.count, block.depth);
    return {room, stride};
  }

  void copy_right(const Frame& frame, const BlockRange& block, float* room, int64_t stride) const override {
    copy_matrix(b_.at(frame, block.product, block.first_depth, block.first), b_.row_stride(), b_.column_stride(), room,
                stride, block.depth, block.count);
  }

  Matrices a_;
  Matrices b_;
};

}  // namespace

bool packs_weights(const Plan& plan, const MatMul& matmul) {
  return matmul.b.shape.size() == 2 && can_pack(plan, matmul.b);
}

KernelMaker prepare(const StepContext& context, const MatMul& matmul) {
  const View& b = matmul.b;
  std::shared_ptr<const PackedMatrix> packed;
  context.weights.keep(matmul.a.buffer);
  if (packs_weights(context.plan, matmul)) {
    packed = context.weights.pack({b.buffer, b.offset, {b.shape[1], b.shape[0]}, {b.strides[1], b.strides[0]}}, 1);
  } else {
    context.weights.keep(b.buffer);
  }
  return [&matmul, packed, program = make_program(context.plan, context.step), &step = context.step,
          &machine = context.machine](Sizes& sizes) {
    return std::make_unique<MatMulKernel>(Matrices(matmul.a, sizes), Matrices(matmul.b, sizes), packed,
                                          lay_out_epilogue(program, step.shape, sizes), machine);
  };
}

}  // namespace pliant::cpu
