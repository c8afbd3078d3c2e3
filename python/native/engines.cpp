#include <algorithm>
#include <memory>

#include "api/precision.h"
#include "arrays.h"
#include "base/fail.h"
#include "graph/model_data.h"
#include "pliant/engine.h"
#include "support.h"
#include "tasks/tensor_pool.h"

namespace pliant::python {
namespace {

struct Output {
  std::string name;
  DType type;
  nb::str key;
};

/// An engine with its outputs in the graph's order, which a result keeps.
struct NativeEngine {
  Engine engine;
  std::vector<Output> outputs;

  nb::dict in_order(Tensors results) const {
    nb::dict arrays;
    for (const Output& output : outputs) {
      if (auto result = results.extract(output.name)) arrays[output.key] = object_of(std::move(result.mapped()));
    }
    return arrays;
  }
};

Tensors tensors_of(const nb::dict& arrays, Access access) {
  Tensors tensors;
  for (const auto [key, array] : arrays) {
    std::string name;
    if (!nb::try_cast(key, name)) fail("a tensor's name must be a string, not {}", nb::repr(key).c_str());
    Tensor tensor = tensor_of(array, access, name);
    tensors.emplace(std::move(name), std::move(tensor));
  }
  return tensors;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto a_start = reinterpret_cast<uintptr_t>(a.data());
  const auto b_start = reinterpret_cast<uintptr_t>(b.data());
  return a.location() == b.location() &&
         std::max(a_start, b_start) < std::min(a_start + a.bytes(), b_start + b.bytes());
}

void refuse_shared_memory(const Tensors& inputs, const Tensors& outputs) {
  for (const auto& [name, output] : outputs) {
    for (const Tensors* others : {&inputs, &outputs}) {
      for (const auto& [other_name, other] : *others) {
        if (&other != &output && overlap(output, other))
          fail("the output '{}' shares memory with '{}', and a run cannot work in place", name, other_name);
      }
    }
  }
}

/// A context whose outputs stay on the device. Python gives it to one thread at a time.
class Queue {
 public:
  /// A GPU's allocator is slow and waits for the device, so outputs come from a pool where shapes alone give their
  /// sizes.
  Queue(const NativeEngine& engine, uintptr_t stream, bool shapes_give_sizes)
      : engine_(engine), context_(engine.engine, reinterpret_cast<void*>(stream)) {
    if (shapes_give_sizes) pool_.emplace(engine.engine.device());
  }

  /// Returns the outputs that were not written into `given`.
  nb::dict enqueue(const nb::dict& input_arrays, const nb::dict& given_arrays) {
    const Tensors inputs = tensors_of(input_arrays, Access::kRead);
    const Tensors given = tensors_of(given_arrays, Access::kWrite);
    refuse_shared_memory(inputs, given);
    Tensors outputs = given;
    // Before the run, since part of it may be under way when it fails.
    in_flight_.insert(in_flight_.end(), {inputs, given});
    run_without_gil([&] {
      if (pool_) lend_missing(inputs, outputs);
      context_.enqueue(inputs, outputs);
    });
    in_flight_.back() = outputs;
    std::erase_if(outputs, [&](const auto& output) {
      const auto own = given.find(output.first);
      return own != given.end() && own->second.data() == output.second.data() &&
             own->second.shape() == output.second.shape();
    });
    return engine_.in_order(std::move(outputs));
  }

  void synchronize() {
    const std::vector<Tensors> finished = std::exchange(in_flight_, {});
    run_without_gil([&] { context_.synchronize(); });
  }

 private:
  void lend_missing(const Tensors& inputs, Tensors& outputs) const {
    if (outputs.size() == engine_.outputs.size()) return;
    Shapes shapes;
    for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
    const RunPlan plan = engine_.engine.prepare(shapes);
    for (const Output& output : engine_.outputs) {
      const Shape& shape = plan.outputs.at(output.name);
      if (!outputs.contains(output.name) && std::ranges::count(shape, -1) == 0)
        outputs[output.name] = pool_->lend(output.type, shape);
    }
  }

  NativeEngine engine_;
  std::optional<TensorPool> pool_;
  /// Ahead of the context, whose destructor waits for the runs that use them.
  std::vector<Tensors> in_flight_;
  Context context_;
};

NativeEngine make_engine(const Model& model, const EngineOptions& options) {
  NativeEngine made{without_gil([&] { return Engine(model, options); })};
  for (const Port& port : model.data()->graph(options.graph).outputs)
    made.outputs.push_back({port.name, port.type, text(port.name)});
  return made;
}

}  // namespace

void bind_engines(nb::module_& module) {
  nb::class_<EngineOptions>(module, "Options")
      .def("__init__", [](EngineOptions* options, std::string device, const std::string& precision, int threads,
                          std::string graph, std::vector<std::string> keep_fp32, bool allow_non_finite) {
        new (options) EngineOptions{std::move(device),
                                    parse_precision(precision, "the precision"),
                                    threads,
                                    std::move(graph),
                                    std::move(keep_fp32),
                                    allow_non_finite};
      });

  nb::class_<NativeEngine>(module, "Engine")
      .def("device", [](const NativeEngine& self) { return self.engine.device(); })
      .def("precision", [](const NativeEngine& self) { return text(precision_name(self.engine.precision())); })
      .def("run",
           [](const NativeEngine& self, const nb::dict& arrays) {
             const Tensors inputs = tensors_of(arrays, Access::kRead);
             return self.in_order(without_gil([&] { return self.engine.run(inputs); }));
           })
      .def("prepare",
           [](const NativeEngine& self, const Shapes& shapes, const Values& values) {
             const RunPlan plan = without_gil([&] { return self.engine.prepare(shapes, values); });
             return nb::make_tuple(plan.outputs, plan.arena_bytes, plan.weight_bytes, plan.kernels);
           })
      .def("tune", [](const NativeEngine& self, const Shapes& shapes,
                      const Values& values) { return without_gil([&] { return self.engine.tune(shapes, values); }); })
      .def("to_device",
           [](const NativeEngine& self, nb::handle array) {
             const Tensor tensor = tensor_of(array, Access::kRead, "the tensor");
             return object_of(without_gil([&] { return self.engine.to_device(tensor); }));
           })
      .def("to_host", [](const NativeEngine& self, nb::handle array) {
        const Tensor tensor = tensor_of(array, Access::kRead, "the tensor");
        return object_of(without_gil([&] { return self.engine.to_host(tensor); }));
      });
  module.def("make_engine", make_engine);

  nb::class_<Queue>(module, "Queue")
      .def(nb::init<const NativeEngine&, uintptr_t, bool>())
      .def("enqueue", &Queue::enqueue)
      .def("synchronize", &Queue::synchronize);
}

}  // namespace pliant::python
