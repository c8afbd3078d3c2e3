#pragma once

#include <memory>

#include "runtime/backend.h"

namespace pliant {

/// Runs a plan through the interpreter, step by step: the oracle for the other back ends.
std::shared_ptr<Backend> make_reference_backend();

}  // namespace pliant
