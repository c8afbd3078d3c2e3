#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <system_error>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit_status.h"
#include "cli/overwriting.h"
#include "cli/parser.h"
#include "pliant/plugin.h"

namespace pliant::cli {
namespace {

void print_overview(std::FILE* stream, const std::vector<Command>& commands) {
  fmt::print(stream, "pliant runs vision models at every size that they accept, on the GPU and the CPU.\n");
  fmt::print(stream, "Usage: pliant COMMAND [OPTIONS]\n\nCommands:\n");
  for (const Command& command : commands) fmt::print(stream, "  {:<10}{}\n", command.name, command.summary);
  fmt::print(stream, "\nExamples:\n");
  for (const Command& command : commands) fmt::print(stream, "  {}\n", command.examples.at(0));
  fmt::print(stream,
             "\n'pliant COMMAND --help' lists a command's options, and 'pliant --version' gives the version.\n");
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  std::vector<std::string> first_words = names;
  first_words.insert(first_words.end(), {"help", "--help", "--version"});
  const std::string near = suggestion(name, first_words);
  fail("pliant has no command '{}'{}", name, near.empty() ? "; its commands are " + quoted_list(names) : near);
}

ExitStatus dispatch(std::vector<std::string> words) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) {
    print_overview(stderr, commands);
    return kBadCall;
  }
  if (words[0] == "--version") {
    fmt::print("pliant {}\n", PLIANT_VERSION);
    return kDone;
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) {
      print_overview(stdout, commands);
      return kDone;
    }
    words = {words[1], "--help"};
  }

  const Command& command = find_command(commands, words[0]);
  const std::optional<CommandLine> line = parse_command_line(command, {words.begin() + 1, words.end()});
  if (!line) return kDone;
  if (line->has("--verbose")) set_log_level(line->all("--verbose").size() > 1 ? LogLevel::kDebug : LogLevel::kInfo);
  for (const std::string& library : line->all("--plugin")) load_plugin(library);
  refuse_to_overwrite_sources(*line);
  return command.run(*line);
}

ExitStatus report(ExitStatus status, const char* message) {
  std::fprintf(stderr, "error: %s\n", message);
  return status;
}

/// A reader that has seen enough, such as `head`, is no error. A full disk is.
ExitStatus after_failed_write(int error, ExitStatus status) {
  if (error == EPIPE) return status;
  std::fprintf(stderr, "error: cannot write to standard output: %s\n", std::strerror(error));
  return kBadCall;
}

ExitStatus run_program(int argc, char** argv) {
  try {
    const ExitStatus status = dispatch({argv + std::min(argc, 1), argv + argc});
    return std::fflush(stdout) == 0 ? status : after_failed_write(errno, status);
  } catch (const Error& error) {
    return report(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report(kFailure, "out of memory");
  } catch (const std::system_error& error) {
    return std::ferror(stdout) ? after_failed_write(error.code().value(), kDone) : report(kFailure, error.what());
  } catch (const std::exception& error) {
    return report(kFailure, error.what());
  } catch (...) {
    return report(kFailure, "a library failed without saying why");
  }
}

}  // namespace
}  // namespace pliant::cli

int main(int argc, char** argv) {
  // A write to a closed pipe, or past the limit on a file's size, then fails like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return pliant::cli::run_program(argc, argv);
}
