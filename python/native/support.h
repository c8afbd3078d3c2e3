#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "pliant/contract.h"

// The native module is thin: it takes and gives plain values, and the classes that users see are written in Python.
namespace pliant::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_models(nb::module_& module);
void bind_engines(nb::module_& module);
void bind_tasks(nb::module_& module);

/// Lets other Python threads run meanwhile, and lets Ctrl-C stop the work.
void run_without_gil(const std::function<void()>& work);

template <typename Work>
auto without_gil(const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  run_without_gil([&] { result.emplace(work()); });
  return std::move(*result);
}

/// A model's names and a user's paths need not be UTF-8.
nb::str text(std::string_view bytes);

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <typename Items, typename Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

/// The fields of pliant.Verdict.
nb::dict fields_of(const Verdict& verdict);

}  // namespace pliant::python
