#include <unistd.h>

#include <exception>

#include "base/interrupt.h"
#include "pliant/devices.h"
#include "pliant/plugin.h"
#include "support.h"

namespace pliant::python {
namespace {

void run_signal_handlers() {
  if (gettid() != getpid()) return;  // only the main thread runs them
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Before 3.14, an exiting interpreter ends a daemon thread here by unwinding it, which would abort the process.
void take_gil_back(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true) pause();
  }
}

void set_error(const char* type_name, const nb::tuple& arguments) {
  const nb::object type = nb::module_::import_("pliant._errors").attr(type_name);
  PyErr_SetObject(type.ptr(), arguments.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ShapeError& error) {
    const nb::object verdict = nb::module_::import_("pliant._verdict").attr("verdict_of")(fields_of(error.verdict()));
    set_error("ShapeError", nb::make_tuple(text(error.what()), verdict));
  } catch (const Error& error) {
    const nb::tuple message = nb::make_tuple(text(error.what()));
    switch (error.kind()) {
      case ErrorKind::kRefused: return set_error("ShapeError", message);
      case ErrorKind::kBadInput: return set_error("InputError", message);
      case ErrorKind::kDevice: return set_error("DeviceError", message);
      case ErrorKind::kInternal: return set_error("InternalError", message);
    }
  }
}

nb::list backends() {
  return list_of(without_gil([] { return survey_backends(); }), [](const BackendReport& report) {
    nb::dict facts;
    for (const DeviceFact& fact : report.facts) facts[text(fact.name)] = text(fact.value);
    return nb::make_tuple(report.name, report.usable, text(report.problem), facts);
  });
}

}  // namespace

void run_without_gil(const std::function<void()>& work) {
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    const InterruptScope scope(run_signal_handlers);
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil_back(state);
  if (failure) std::rethrow_exception(failure);
}

nb::str text(std::string_view bytes) {
  PyObject* decoded = PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace pliant::python

NB_MODULE(_native, module) {
  using namespace pliant::python;
  // An engine in a global or on a daemon thread is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);

  module.attr("version") = PLIANT_VERSION;
  module.def("backends", backends);
  module.def("load_plugin", [](const nb::bytes& path) { pliant::load_plugin(std::string(view_of(path))); });
  bind_arrays(module);
  bind_models(module);
  bind_engines(module);
  bind_tasks(module);
}
