#include "api/model_bytes.h"
#include "contract/graph_contract.h"
#include "graph/model_data.h"
#include "pliant/detect.h"
#include "support.h"

namespace pliant::python {
namespace {

/// A size, else a name, else None.
nb::object axis_of(const std::optional<int64_t>& size, const std::string& name) {
  if (size) return nb::int_(*size);
  return name.empty() ? nb::none() : nb::object(text(name));
}

nb::list declared(const std::vector<Port>& ports) {
  return list_of(ports, [](const Port& port) {
    nb::object shape = nb::none();
    if (port.shape)
      shape = nb::tuple(list_of(*port.shape, [](const DeclaredAxis& axis) { return axis_of(axis.size, axis.name); }));
    return nb::make_tuple(text(port.name), text(name_of(port.type)), shape);
  });
}

nb::list derived(const std::vector<PortDescription>& ports) {
  return list_of(ports, [](const PortDescription& port) {
    const nb::list axes = list_of(port.axes, [](const AxisDescription& axis) { return axis_of(axis.size, axis.text); });
    return nb::make_tuple(text(port.name), text(name_of(port.type)), nb::tuple(axes));
  });
}

Model from_buffer(nb::handle object) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
  return without_gil([&] {
    return model_from_bytes({static_cast<const char*>(buffer.buf), static_cast<size_t>(buffer.len)});
  });
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("save",
           [](const Model& model, const nb::bytes& path) {
             const std::string target(view_of(path));
             run_without_gil([&] { model.save(target); });
           })
      .def("to_bytes",
           [](const Model& model) {
             const std::string bytes = without_gil([&] { return engine_bytes(model); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("source", [](const Model& model) { return text(model.data()->source); })
      .def("graphs", [](const Model& model) { return list_of(model.graph_names(), text); })
      .def("assets",
           [](const Model& model) {
             nb::dict assets;
             for (const auto& [name, bytes] : model.data()->assets)
               assets[text(name)] = nb::bytes(bytes.data(), bytes.size());
             return assets;
           })
      .def("inputs",
           [](const Model& model, const std::string& graph) { return declared(model.data()->graph(graph).inputs); })
      .def("outputs",
           [](const Model& model, const std::string& graph) { return declared(model.data()->graph(graph).outputs); });

  module.def("load_model", [](const nb::bytes& source, const nb::bytes& config) {
    const std::string source_path(view_of(source)), config_path(view_of(config));
    return without_gil([&] { return load_with_config(source_path, config_path); });
  });
  module.def("model_from_buffer", from_buffer);
}

void bind_contract(nb::module_& module) {
  nb::class_<Contract>(module, "Contract")
      .def("accepts",
           [](const Contract& contract, const Shapes& shapes, const Values& values) {
             return without_gil([&] { return contract.accepts(shapes, values); });
           })
      .def("check",
           [](const Contract& contract, const Shapes& shapes, const Values& values) {
             return fields_of(without_gil([&] { return contract.check(shapes, values); }));
           })
      .def("nearest",
           [](const Contract& contract, const Shapes& shapes, const Values& values) {
             return without_gil([&] { return contract.nearest(shapes, values); });
           })
      .def("value_inputs", [](const Contract& contract) { return list_of(contract.details().value_inputs(), text); })
      .def("describe", [](const Contract& contract) {
        const Description description = without_gil([&] { return contract.describe(); });
        return nb::make_tuple(text(to_string(description)), derived(description.inputs), derived(description.outputs),
                              list_of(description.conditions, text));
      });

  module.def("make_contract", [](const Model& model, const std::string& graph) {
    return without_gil([&] { return Contract(model, graph); });
  });
}

}  // namespace

nb::dict fields_of(const Verdict& verdict) {
  nb::dict fields;
  fields["problems"] = list_of(verdict.problems, [](const Problem& problem) {
    return nb::make_tuple(text(problem.input), problem.axis, problem.got, problem.nearest, text(problem.node),
                          text(problem.message));
  });
  fields["nearest"] = verdict.nearest;
  fields["nearest_values"] = verdict.nearest_values;
  fields["outputs"] = verdict.outputs;
  fields["runtime_checks"] = list_of(verdict.runtime_checks, text);
  fields["warnings"] = list_of(verdict.warnings, text);
  fields["refusal"] = text(verdict.refusal);
  return fields;
}

void bind_models(nb::module_& module) {
  bind_model(module);
  bind_contract(module);
}

}  // namespace pliant::python
