#pragma once

#include "api/precision.h"
#include "cli/command.h"
#include "graph/graph.h"
#include "pliant/engine.h"

// Options that mean the same in every command.
namespace pliant::cli {

Option model_option();             ///< MODEL
Option graph_option();             ///< --graph
Option shape_option();             ///< --shape
Option value_option();             ///< --value
Option device_option();            ///< --device
Option precision_option();         ///< --precision
Option keep_fp32_option();         ///< --keep-fp32
Option allow_non_finite_option();  ///< --allow-non-finite
Option threads_option();           ///< --threads
Option config_option();            ///< --config
Option labels_option();            ///< --labels
Option json_option();              ///< --json
/// -o, asked for as "--output".
Option output_option(std::string help, bool required = false);

/// From the options above, as far as the command has them.
EngineOptions engine_options(const CommandLine& line);

/// Empty if the option is absent. Throws if it is given empty, as from a shell variable that is not set.
std::string path_given(const CommandLine& line, const std::string& option);

/// The names of a graph's inputs, in their declared order. An empty `graph` picks the only one.
std::vector<std::string> input_names(const Model& model, const std::string& graph);
std::vector<std::string> input_names(const Graph& graph);

/// The text of each `OPTION [NAME=]TEXT`, by input. NAME ends at the last '=', and may be left out if there is only one
/// input. Throws for a name that is not among `inputs`, or is given twice.
std::map<std::string, std::string> by_input(const CommandLine& line, const std::string& option,
                                            const std::vector<std::string>& inputs);

/// Every --shape, by input.
Shapes given_shapes(const CommandLine& line, const std::vector<std::string>& inputs);
/// Every --value, by input.
std::map<std::string, std::vector<double>> given_values(const CommandLine& line,
                                                        const std::vector<std::string>& inputs);

}  // namespace pliant::cli
