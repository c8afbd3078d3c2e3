#pragma once

#include <nlohmann/json_fwd.hpp>

#include "pliant/contract.h"

namespace pliant::interop {

/// As `pliant inspect --json` and `pliant check --json` print them.
nlohmann::ordered_json description_json(const Description& description);
nlohmann::ordered_json verdict_json(const Verdict& verdict);

}  // namespace pliant::interop
