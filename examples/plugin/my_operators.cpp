// Two operators that ONNX lacks: pliant run model.onnx inputs.npz --plugin libmy_operators.so
#include <pliant/plugin.h>

#include <algorithm>

namespace {

// x + sin(alpha x)^2 / alpha. As a subgraph it runs on every back end, and fuses with its neighbours.
std::vector<pliant::Subgraph::Value> snake(pliant::Subgraph& graph) {
  const auto x = graph.inputs().at(0);
  const auto alpha = graph.constant(pliant::Tensor::of<float>({}, {graph.attributes().get<float>("alpha", 1)}));
  const auto sine = graph.op("Sin", {graph.op("Mul", {x, alpha})});
  return {graph.op("Add", {x, graph.op("Div", {graph.op("Mul", {sine, sine}), alpha})})};
}

// The median of each three neighbours along the last axis, as a kernel.
std::vector<pliant::TensorType> median_shape(pliant::ShapeRule& rule) {
  pliant::TensorType x = rule.inputs().at(0);
  if (x.type != pliant::DType::kF32 || x.shape.empty()) {
    throw pliant::Error(pliant::ErrorKind::kBadInput, "it needs rows of float32");
  }
  rule.require_at_least(x.shape.back(), 3, "needs three elements in a row");
  x.shape.back() = x.shape.back() - 2;
  return {x};
}

void median_on_host(const pliant::KernelCall& call) {
  const std::span<float> medians = call.outputs[0].values<float>();
  const auto width = static_cast<size_t>(call.outputs[0].shape().back());
  for (size_t i = 0; i < medians.size(); ++i) {
    const float* x = &call.inputs[0].values<float>()[i + i / width * 2];
    medians[i] = std::clamp(x[2], std::min(x[0], x[1]), std::max(x[0], x[1]));
  }
}

std::vector<pliant::CudaLaunch> median_for_cuda(const pliant::KernelShapes& shapes) {
  const char* source = R"(
    extern "C" __global__ void median(const float* rows, float* medians, long long count, long long width) {
      const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= count) return;
      const float* x = rows + i + i / width * 2;
      medians[i] = fminf(fmaxf(x[2], fminf(x[0], x[1])), fmaxf(x[0], x[1]));
    })";
  const pliant::Shape& shape = shapes.outputs[0].shape;
  const int64_t count = pliant::element_count(shape);
  return {{.source = source,
           .name = "median",
           .grid = {static_cast<unsigned>((count + 255) / 256), 1, 1},
           .threads = 256,
           .scalars = {count, shape.back()}}};
}

}  // namespace

extern "C" void pliant_register_operators() {
  pliant::register_operator("example::Snake", snake);
  pliant::register_operator("example::Median3", pliant::KernelOperator{median_shape, median_on_host, median_for_cuda});
}
