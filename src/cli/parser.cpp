#include "cli/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>

#include "base/fail.h"
#include "base/text.h"

namespace pliant::cli {
namespace {

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }
std::string key_of(const Option& option) { return option.names.substr(option.names.rfind(',') + 1); }

int open_brackets(const std::string& word) {
  int open = 0;
  for (const char c : word) open += (c == '[' || c == '(') - (c == ']' || c == ')');
  return open;
}

/// A shell splits an unquoted `--shape [1, 3, 608, 456]` at its spaces. This puts such a list together again.
std::vector<std::string> rejoin_lists(const std::vector<std::string>& words) {
  std::vector<std::string> joined;
  for (size_t first = 0; first < words.size();) {
    std::string list = words[first];
    size_t next = first + 1;
    while (next < words.size() && list.ends_with(',') && open_brackets(list) > 0) list += ' ' + words[next++];
    const bool closed = open_brackets(list) == 0;
    joined.push_back(closed ? list : words[first]);
    first = closed ? next : first + 1;
  }
  return joined;
}

/// Moves another tool's flags out of `words`.
std::vector<std::string> take_foreign(const Command& command, std::vector<std::string>& words) {
  std::vector<std::string> foreign;
  for (auto word = words.begin(); command.foreign_length != nullptr && word != words.end();) {
    const auto end = word + static_cast<ptrdiff_t>(command.foreign_length({word, words.end()}));
    foreign.insert(foreign.end(), word, end);
    word = end == word ? word + 1 : words.erase(word, end);
  }
  return foreign;
}

CLI::Option* declare(CLI::App& app, const Option& option) {
  if (!is_positional(option) && option.value.empty()) {
    return app.add_flag(option.names)->description(option.help)->disable_flag_override();
  }
  CLI::Option* declared = app.add_option(option.names, CLI::callback_t{}, option.help)->type_name(option.value);
  if (option.repeatable) declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.repeatable && is_positional(option)) declared->expected(1, -1)->allow_extra_args();
  return declared->required(option.required);
}

/// The options that `flag` is a part of, as `--port` is of `--http-port`, or that are a part of it.
std::vector<std::string> options_sharing_words(const std::string& flag, std::vector<std::string> options) {
  constexpr size_t kShortest = 5;
  const auto is_in = [](const std::string& part, const std::string& whole) {
    return part.size() >= kShortest && whole.find(part.substr(1)) != std::string::npos;
  };
  std::erase_if(options, [&](const std::string& option) { return !is_in(flag, option) && !is_in(option, flag); });
  return options;
}

std::string suggest_option(const std::string& flag, const std::vector<std::string>& known) {
  const std::vector<std::string> related = options_sharing_words(flag, known);
  const auto is_one_slip_away = [&](const std::string& option) { return edit_distance(flag, option) <= 1; };
  if (related.empty() || std::ranges::any_of(known, is_one_slip_away)) return suggestion(flag, known);
  return fmt::format("; did you mean '{}'?", join(related, "' or '"));
}

void refuse_unknown(const Command& command, const std::vector<Option>& options, const std::vector<std::string>& words) {
  std::vector<std::string> known{"--help"};
  for (const Option& option : options) {
    if (!is_positional(option)) known.push_back(key_of(option));
  }
  for (const std::string& word : words) {
    if (word == "--") continue;
    if (!word.starts_with('-')) fail("'pliant {0}' did not expect '{1}'; see 'pliant {0} --help'", command.name, word);
    const std::string flag = word.substr(0, word.find('='));
    const std::string near = suggest_option(flag, known);
    fail("'pliant {}' has no option '{}'{}", command.name, flag,
         near.empty() ? "; see 'pliant " + command.name + " --help'" : near);
  }
}

}  // namespace

std::optional<CommandLine> parse_command_line(const Command& command, const std::vector<std::string>& words) {
  std::vector<Option> options = command.options;
  options.push_back(
      {.names = "--plugin", .value = "LIBRARY", .help = "Load a library of your own operators", .repeatable = true});
  options.push_back({.names = "-v,--verbose", .help = "Log what pliant does to standard error; twice for more"});

  CLI::App app(command.summary, "pliant " + command.name);
  app.allow_extras();
  app.set_help_flag("-h,--help", "Show this help");
  app.footer("Examples:\n  " + join(command.examples, "\n  "));
  app.get_formatter()->column_width(34);
  app.get_formatter()->label("REQUIRED", "(required)");
  app.get_formatter()->label("Positionals", "Arguments");
  std::map<std::string, const CLI::Option*> declared;
  for (const Option& option : options) declared[key_of(option)] = declare(app, option);

  std::vector<std::string> reversed = rejoin_lists(words);
  // A script that was saved on Windows leaves this on the last word of each line.
  if (!reversed.empty() && reversed.back().ends_with('\r')) reversed.back().pop_back();
  const std::vector<std::string> foreign = take_foreign(command, reversed);
  std::ranges::reverse(reversed);
  try {
    app.parse(std::move(reversed));
  } catch (const CLI::CallForHelp&) {
    std::fputs(app.help().c_str(), stdout);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    // A mistyped option is the likelier cause of a required one that is missing.
    refuse_unknown(command, options, app.remaining());
    fail("{}; see 'pliant {} --help'", error.what(), command.name);
  }
  refuse_unknown(command, options, app.remaining());

  std::map<std::string, std::vector<std::string>> values{{kForeignWords, foreign}};
  for (const auto& [key, option] : declared) values[key] = option->results();
  return CommandLine(std::move(values));
}

}  // namespace pliant::cli
