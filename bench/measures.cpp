#include "measures.h"

#include <fmt/core.h>

#include <chrono>

#include "api/compiled_graph.h"
#include "formats/npy.h"

namespace pliant {

std::vector<double> stream(const Engine& engine, const Model& model, const std::string& request_path) {
  const Tensors request = read_npz(request_path);
  const Tensor pixels = engine.to_device(request.at("pixels"));
  const std::span<const int64_t> sizes = request.at("sizes").values<const int64_t>();
  const std::string& name = model.data()->graph("").inputs.at(0).name;
  Context context(engine);
  std::vector<double> times;
  for (size_t i = 0; i + 1 < sizes.size(); i += 2) {
    const Tensors inputs{
        {name, Tensor(DType::kF32, {1, 3, sizes[i], sizes[i + 1]}, pixels.data(), nullptr, pixels.location())}};
    const auto start = std::chrono::steady_clock::now();
    Tensors outputs;
    context.enqueue(inputs, outputs);
    context.synchronize();
    outputs.clear();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  return times;
}

std::string memory_report(const Model& model, const EngineOptions& options, const Shapes& shapes) {
  CompiledGraph compiled(model.data(), options);
  const std::shared_ptr<const Prepared> prepared = compiled.prepare(shapes);
  const Plan& plan = prepared->executable->plan();
  const Binding& binding = prepared->bound->binding();
  size_t constants = 0;
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    if (plan.buffers[id].role == BufferRole::kConstant) constants += binding.bytes[id];
  }
  return fmt::format(R"({{"weights": {}, "least_weights": {}, "arena": {}, "least_arena": {}}})",
                     prepared->executable->weight_bytes(), constants, binding.arena_bytes, live_peak(plan, binding));
}

}  // namespace pliant
