#pragma once

#include "cli/command.h"

// Commands that run in pliant-server, so that `pliant` itself loads no networking library. Both programs read the same
// command line. In `pliant` these functions start the server in its place; cli/server/ has the ones that do the work.
namespace pliant::cli {

ExitStatus run_serve(const CommandLine& line);
ExitStatus run_label(const CommandLine& line);

}  // namespace pliant::cli
