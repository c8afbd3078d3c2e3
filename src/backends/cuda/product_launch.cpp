#include "backends/cuda/product_launch.h"

#include <fmt/core.h>

#include "backends/cuda/kernels/direct_arguments.cuh"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

// `others` has the bits of every other stride, offset and size that must be a multiple of 8.
bool packs(const ProductSizes& sizes, int64_t BatchAxis::*batch_stride, int64_t stride, int64_t others) {
  for (const BatchAxis& axis : sizes.batch) others |= axis.*batch_stride;
  return stride == 1 && others % 8 == 0;
}

}  // namespace

bool ProductOperands::fits() const {
  return sizes.batch.size() <= generated::kMostBatchAxes &&
         sizes.matrices * sizes.rows * divide_up(sizes.columns, 8) <= kLargestAxis;
}

bool ProductOperands::a_packs_along_depth() const {
  return packs(sizes, &BatchAxis::a_stride, sizes.a_depth_stride, a_offset | sizes.a_row_stride | sizes.depth);
}

bool ProductOperands::b_packs_along_depth() const {
  return packs(sizes, &BatchAxis::b_stride, sizes.b_depth_stride, b_offset | sizes.b_column_stride | sizes.depth);
}

bool ProductOperands::b_packs_along_columns() const {
  return packs(sizes, &BatchAxis::b_stride, sizes.b_column_stride, b_offset | sizes.b_depth_stride | sizes.columns);
}

Parameter ProductOperands::arguments(Pointer a, Pointer b) const {
  generated::ProductArguments args{.a_row_stride = sizes.a_row_stride,
                                   .a_depth_stride = sizes.a_depth_stride,
                                   .b_depth_stride = sizes.b_depth_stride,
                                   .b_column_stride = sizes.b_column_stride,
                                   .all_rows = static_cast<int>(sizes.matrices * sizes.rows),
                                   .rows = static_cast<int>(sizes.rows),
                                   .columns = static_cast<int>(sizes.columns),
                                   .depth = static_cast<int>(sizes.depth)};
  for (const BatchAxis& axis : sizes.batch) {
    args.batch[args.batch_axes++] = {axis.a_stride, axis.b_stride, static_cast<int>(axis.extent)};
  }
  return Parameter::late([=](const Addresses& addresses) {
    generated::ProductArguments placed = args;
    placed.a = addresses(a);
    placed.b = addresses(b);
    return placed;
  });
}

StepLaunches launch_with_epilogue(const EpilogueCall& call, Parameter arguments, BoundEpilogue epilogue) {
  return {{KernelLaunch{
      .name = call.name,
      .source = fmt::format("{}{}#include \"{}\"\n\nusing namespace generated;\n\n"
                            "extern \"C\" __global__ void __launch_bounds__({})\n"
                            "{}(const __grid_constant__ {} args, const __grid_constant__ Epilogue epilogue) {{\n"
                            "  {}(args, epilogue);\n}}\n",
                            call.prelude, epilogue.source, call.header, call.threads, call.name, call.arguments_type,
                            call.function),
      .grid = {static_cast<unsigned>(call.blocks), 1, 1},
      .threads = static_cast<unsigned>(call.threads),
      .parameters = {std::move(arguments), std::move(epilogue.parameter)},
      .weights = call.weights.kind == Pointer::kConstant ? call.weights : Pointer()}}};
}

}  // namespace pliant::cuda
