#include "cli/command.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"

namespace pliant::cli {
namespace {

std::vector<Command (*)()>& registered() {
  static std::vector<Command (*)()> describers;
  return describers;
}

template <typename T>
T parse_in_range(const std::string& name, const std::string& text, std::string_view kind, T least, T most) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc{} && stop == end && value >= least && value <= most) return value;
  fail("{} must be {} from {} to {}, not '{}'", name, kind, least, most, text);
}

}  // namespace

const std::vector<std::string>& CommandLine::all(const std::string& name) const {
  static const std::vector<std::string> none;
  const auto found = values_.find(name);
  return found == values_.end() ? none : found->second;
}

std::string CommandLine::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? all(name).back() : fallback;
}

int64_t CommandLine::integer(const std::string& name, int64_t fallback, int64_t least, int64_t most) const {
  return has(name) ? parse_in_range(name, text(name), "a whole number", least, most) : fallback;
}

double CommandLine::number(const std::string& name, double fallback, double least, double most) const {
  return has(name) ? parse_in_range(name, text(name), "a number", least, most) : fallback;
}

Registration::Registration(Command (*describe)()) { registered().push_back(describe); }

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  for (const auto describe : registered()) commands.push_back(describe());
  std::ranges::sort(commands, {}, &Command::name);
  return commands;
}

}  // namespace pliant::cli
