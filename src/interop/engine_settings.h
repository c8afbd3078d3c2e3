#pragma once

#include <string>
#include <vector>

#include "pliant/engine.h"

// Engine options for hosts whose settings are pairs of texts.
namespace pliant::interop {

/// device, precision, threads, graph, keep_fp32 and allow_non_finite.
const std::vector<std::string>& engine_setting_names();

/// False if `key` is none of those. Throws for a value that it cannot have.
bool apply_setting(EngineOptions& options, const std::string& key, std::string_view value);

/// The parts between commas, without blanks at their ends and without empty ones.
std::vector<std::string> comma_list(std::string_view text);

/// Those of `patterns` that match the name of a node of the model.
std::vector<std::string> patterns_that_match(const Model& model, std::vector<std::string> patterns);

}  // namespace pliant::interop
