#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/fail.h"
#include "base/file.h"
#include "cli/server_commands.h"

namespace pliant::cli {
namespace {

/// The server takes over this process, and so its signals and its exit status.
[[noreturn]] void start_server() {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("pliant-server");
  if (!path_exists(program)) {
    fail_device("this pliant was built without its server: install Boost 1.81 or later and run scripts/setup again");
  }
  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  words.at(0) = program;
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execv(program.c_str(), arguments.data());
  fail_device("cannot start {}: {}", program, system_message());
}

}  // namespace

ExitStatus run_serve(const CommandLine&) { start_server(); }

ExitStatus run_label(const CommandLine&) { start_server(); }

}  // namespace pliant::cli
