#pragma once

#include "pliant/engine.h"

namespace pliant {

struct Graph;
struct ModelData;
struct PrecisionOptions;

/// "fp32", as --precision spells it.
std::string_view precision_name(Precision precision);
/// In any case of letters. Throws for an unknown name; `option` is what the user set, for the message.
Precision parse_precision(std::string_view name, std::string_view option);

/// What the passes need of `options`, once kAuto has been resolved to `precision`.
PrecisionOptions precision_options(Precision precision, const EngineOptions& options, const Graph& graph);

/// Throws for a pattern that matches no node in any of the model's graphs.
void check_keep_fp32(const ModelData& model, const std::vector<std::string>& patterns);

}  // namespace pliant
