#pragma once

#include <string>

#include "pliant/tensor.h"
#include "support.h"

namespace pliant::python {

enum class Access { kRead, kWrite };

/// The memory of a native Array, a NumPy array or a DLPack capsule, which the tensor keeps alive. It is copied only if
/// it is strided, on the host and to be read. `name` is for messages.
Tensor tensor_of(nb::handle object, Access access, const std::string& name);

/// Without a copy: a NumPy array where NumPy can hold the tensor, and else a native Array.
nb::object object_of(Tensor tensor);

}  // namespace pliant::python
