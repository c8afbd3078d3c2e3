#include <algorithm>
#include <deque>
#include <mutex>

#include "api/precision.h"
#include "base/fail.h"
#include "contract/graph_contract.h"
#include "formats/engine/layout.h"
#include "pliant/engine.h"
#include "pliant/pliant.h"

struct pliant_model {
  pliant::Model model;
  /// By graph, made on first use.
  mutable std::map<std::string, pliant::Contract> contracts;
  mutable std::mutex mutex;
};

struct pliant_engine {
  pliant::Engine engine;
  std::vector<pliant::Port> outputs;
};

struct pliant_tensors {
  struct Entry {
    std::string name;
    pliant::Shape shape;
    pliant::Tensor contents;
    pliant_tensor view;
  };
  /// A deque never moves what the views point to.
  std::deque<Entry> entries;
};

namespace pliant {
namespace {

thread_local std::string last_error;

pliant_status report(pliant_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <typename Work>
pliant_status guarded(const Work& work) noexcept {
  try {
    work();
    return PLIANT_OK;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kRefused) return report(PLIANT_REFUSED, error.what());
    return report(error.kind() == ErrorKind::kBadInput ? PLIANT_BAD_INPUT : PLIANT_FAILED, error.what());
  } catch (const std::bad_alloc&) {
    return report(PLIANT_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return report(PLIANT_FAILED, error.what());
  } catch (...) {
    return report(PLIANT_FAILED, "a library failed without saying why");
  }
}

template <typename T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("'{}' must not be null", name);
  return pointer;
}

/// Hands the caller what `make` returns, or null.
template <typename T, typename Make>
pliant_status create(T** result, std::string_view name, const Make& make) noexcept {
  return guarded([&] {
    *required(result, name) = nullptr;
    *result = make().release();
  });
}

std::string text_or(const char* text, const char* fallback) { return text != nullptr ? text : fallback; }

void append(pliant_tensors& list, const std::string& name, DType type, Shape shape, Tensor contents = {}) {
  auto& entry = list.entries.emplace_back(pliant_tensors::Entry{name, std::move(shape), std::move(contents), {}});
  entry.view = {entry.name.c_str(), stored::type_number(type), entry.shape.size(), entry.shape.data(),
                entry.contents.data()};
}

std::map<std::string, const pliant_tensor*> by_name(const pliant_tensor* inputs, size_t count) {
  std::map<std::string, const pliant_tensor*> named;
  for (size_t i = 0; i < count; ++i) {
    const char* name = required(required(inputs, "inputs")[i].name, "an input's name");
    if (!named.emplace(name, &inputs[i]).second) fail("the input '{}' is given twice", name);
  }
  return named;
}

Shape shape_of(const pliant_tensor& tensor) {
  if (tensor.rank == 0) return {};
  if (tensor.shape == nullptr) fail("'{}' has {} axes, and a null shape", tensor.name, tensor.rank);
  return {tensor.shape, tensor.shape + tensor.rank};
}

Tensor borrowed(const pliant_tensor& tensor) {
  DType type{};
  try {
    type = stored::type_from_number(tensor.type);
  } catch (const Error&) {
    fail("'{}' has the type {}, which is none of PLIANT_FLOAT32 and its kin", tensor.name, tensor.type);
  }
  return {type, shape_of(tensor), const_cast<void*>(tensor.data)};
}

Contract contract_of(const pliant_model& model, const std::string& graph) {
  const std::lock_guard lock(model.mutex);
  return model.contracts.try_emplace(graph, model.model, graph).first->second;
}

EngineOptions options_from(const pliant_engine_options& given) {
  EngineOptions options{.device = text_or(given.device, "auto"),
                        .precision = parse_precision(text_or(given.precision, "auto"), "the precision"),
                        .threads = given.threads,
                        .graph = text_or(given.graph, ""),
                        .allow_non_finite = given.allow_non_finite != 0};
  for (size_t i = 0; i < given.keep_fp32_count; ++i)
    options.keep_fp32.emplace_back(required(required(given.keep_fp32, "keep_fp32")[i], "a pattern of keep_fp32"));
  return options;
}

std::unique_ptr<pliant_tensors> declared_inputs(const Graph& graph) {
  auto list = std::make_unique<pliant_tensors>();
  for (const Port& port : graph.inputs) {
    Shape shape;
    for (const DeclaredAxis& axis : port.shape.value_or(std::vector<DeclaredAxis>()))
      shape.push_back(axis.size.value_or(-1));
    append(*list, port.name, port.type, std::move(shape));
  }
  return list;
}

std::unique_ptr<pliant_tensors> checked_outputs(const pliant_model& model, const std::string& graph,
                                                const pliant_tensor* inputs, size_t count) {
  const Contract contract = contract_of(model, graph);
  Shapes shapes;
  Values values;
  for (const auto& [name, input] : by_name(inputs, count)) {
    shapes[name] = shape_of(*input);
    if (input->data == nullptr || std::ranges::count(contract.details().value_inputs(), name) == 0) continue;
    const Tensor reals = borrowed(*input).converted(DType::kF64);
    values[name].assign(reals.values<double>().begin(), reals.values<double>().end());
  }
  Verdict verdict = contract.check(shapes, values);
  if (!verdict.ok()) throw ShapeError(std::move(verdict));

  auto list = std::make_unique<pliant_tensors>();
  for (const Port& port : model.model.data()->graph(graph).outputs) {
    Shape shape;
    for (const std::optional<int64_t> size : verdict.outputs.at(port.name)) shape.push_back(size.value_or(-1));
    append(*list, port.name, port.type, std::move(shape));
  }
  return list;
}

std::unique_ptr<pliant_tensors> run(const pliant_engine& engine, const pliant_tensor* inputs, size_t count) {
  Tensors given;
  for (const auto& [name, input] : by_name(inputs, count)) given[name] = borrowed(*input);
  const Tensors results = engine.engine.run(given);
  auto list = std::make_unique<pliant_tensors>();
  for (const Port& port : engine.outputs) {
    const Tensor& result = results.at(port.name);
    append(*list, port.name, result.type(), result.shape(), result);
  }
  return list;
}

}  // namespace
}  // namespace pliant

using pliant::create;
using pliant::guarded;
using pliant::required;
using pliant::text_or;

const char* pliant_last_error() { return pliant::last_error.c_str(); }

pliant_status pliant_model_load(const char* source, pliant_model** model) {
  return create(model, "model",
                [&] { return std::make_unique<pliant_model>(pliant::Model::load(required(source, "source"))); });
}

pliant_status pliant_model_save(const pliant_model* model, const char* path) {
  return guarded([&] { required(model, "model")->model.save(required(path, "path")); });
}

pliant_status pliant_model_inputs(const pliant_model* model, const char* graph, pliant_tensors** inputs) {
  return create(inputs, "inputs", [&] {
    return pliant::declared_inputs(required(model, "model")->model.data()->graph(text_or(graph, "")));
  });
}

pliant_status pliant_model_check(const pliant_model* model, const char* graph, const pliant_tensor* inputs,
                                 size_t count, pliant_tensors** outputs) {
  const auto check = [&] {
    return pliant::checked_outputs(*required(model, "model"), text_or(graph, ""), inputs, count);
  };
  return outputs != nullptr ? create(outputs, "outputs", check) : guarded(check);
}

void pliant_model_free(pliant_model* model) { delete model; }

pliant_status pliant_engine_create_with(const pliant_model* model, const pliant_engine_options* options,
                                        pliant_engine** engine) {
  return create(engine, "engine", [&] {
    const pliant::Model& source = required(model, "model")->model;
    const pliant::EngineOptions chosen = pliant::options_from(*required(options, "options"));
    return std::make_unique<pliant_engine>(pliant::Engine(source, chosen), source.data()->graph(chosen.graph).outputs);
  });
}

pliant_status pliant_engine_create(const pliant_model* model, const char* graph, const char* device,
                                   const char* precision, int threads, pliant_engine** engine) {
  const pliant_engine_options options{.graph = graph, .device = device, .precision = precision, .threads = threads};
  return pliant_engine_create_with(model, &options, engine);
}

pliant_status pliant_engine_run(const pliant_engine* engine, const pliant_tensor* inputs, size_t count,
                                pliant_tensors** outputs) {
  return create(outputs, "outputs", [&] { return pliant::run(*required(engine, "engine"), inputs, count); });
}

void pliant_engine_free(pliant_engine* engine) { delete engine; }

size_t pliant_tensors_count(const pliant_tensors* tensors) { return tensors != nullptr ? tensors->entries.size() : 0; }

const pliant_tensor* pliant_tensors_at(const pliant_tensors* tensors, size_t index) {
  return index < pliant_tensors_count(tensors) ? &tensors->entries[index].view : nullptr;
}

void pliant_tensors_free(pliant_tensors* tensors) { delete tensors; }
