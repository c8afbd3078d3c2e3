#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace pliant::cli {

enum ExitStatus : int {
  kDone = 0,
  kNo = 1,       ///< A shape is refused, or a comparison fails.
  kBadCall = 2,  ///< A wrong call, or a file that cannot be used.
  kFailure = 3,  ///< The device or pliant itself failed.
};

struct Option {
  /// "--shape", "-o,--output", or "MODEL" for a positional argument. Its value is asked for by the last name.
  std::string names;
  /// What the help shows for the value, such as "PATH". Empty for a flag and for a positional argument.
  std::string value;
  std::string help;
  bool required = false;
  bool repeatable = false;
};

/// The name under which a CommandLine holds the words that Command::foreign_length took, in their order.
inline const std::string kForeignWords = "FOREIGN";

/// What the user typed for one command.
class CommandLine {
 public:
  explicit CommandLine(std::map<std::string, std::vector<std::string>> values) : values_(std::move(values)) {}

  bool has(const std::string& name) const { return !all(name).empty(); }
  const std::vector<std::string>& all(const std::string& name) const;
  std::string text(const std::string& name, const std::string& fallback = "") const;
  /// These two throw, naming the option, if its value is not a number from `least` to `most`.
  int64_t integer(const std::string& name, int64_t fallback, int64_t least, int64_t most) const;
  double number(const std::string& name, double fallback, double least, double most) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

struct Command {
  std::string name;
  /// One line for the list of commands.
  std::string summary;
  /// Every command takes --help and --verbose too.
  std::vector<Option> options;
  /// Whole command lines, shown by --help.
  std::vector<std::string> examples;
  /// An exception is printed, and its kind gives the exit status.
  ExitStatus (*run)(const CommandLine&) = nullptr;
  /// For a command that takes another tool's flags as that tool spells them: how many of the first words are one.
  size_t (*foreign_length)(std::span<const std::string> words) = nullptr;
};

/// A command's file adds it to the program with `const Registration kRegistration{describe};`.
struct Registration {
  explicit Registration(Command (*describe)());
};

/// Sorted by name.
std::vector<Command> all_commands();

}  // namespace pliant::cli
