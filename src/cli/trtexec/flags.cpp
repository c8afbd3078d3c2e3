#include "cli/trtexec/flags.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "cli/trtexec/log.h"
#include "interop/engine_settings.h"
#include "interop/trtexec_flags.h"

namespace pliant::cli::trtexec {
namespace {

/// pliant's additions, which all take a value. Without one, --threads is trtexec's.
const std::vector<std::string> kOwnFlags{"--precision", "--threads", "--graph"};
/// The parser takes these, for every command.
const std::vector<std::string> kCommonFlags{"--help", "--verbose", "--plugin"};

std::string name_of(const std::string& word) { return word.substr(0, word.find('=')); }
bool is_own(const std::string& word) { return std::ranges::count(kOwnFlags, name_of(word)) > 0; }

[[noreturn]] void refuse_unknown(const std::string& name) {
  std::vector<std::string> known = kOwnFlags;
  known.insert(known.end(), kCommonFlags.begin(), kCommonFlags.end());
  for (const interop::TrtexecFlag& flag : interop::trtexec_flags()) known.push_back(flag.name);
  const std::string near = suggestion(name, known);
  fail("'pliant trtexec' has no option '{}'{}", name, near.empty() ? "; see 'pliant trtexec --help'" : near);
}

/// Nothing for a flag that stands alone.
std::optional<std::string> value_of(std::span<const std::string> words) {
  const size_t sign = words[0].find('=');
  std::vector<std::string> parts(words.begin() + 1, words.end());
  if (sign != std::string::npos) parts.insert(parts.begin(), words[0].substr(sign + 1));
  if (parts.empty()) return std::nullopt;
  return std::string(trimmed(join(parts, " ")));
}

}  // namespace

size_t flag_length(std::span<const std::string> words) {
  const std::string name = name_of(words[0]);
  if (!name.starts_with("--") || std::ranges::count(kCommonFlags, name) > 0) return 0;
  if (is_own(name)) return words[0] == name && words.size() > 1 && !words[1].starts_with('-') ? 2 : 1;
  return std::max<size_t>(interop::trtexec_flag_length(words), 1);
}

CommandLine read_flags(const std::vector<std::string>& words) {
  std::map<std::string, std::vector<std::string>> values{{kForeignWords, words}};
  std::map<std::string_view, std::vector<std::string>> ignored;
  for (std::span rest(words); !rest.empty(); rest = rest.subspan(flag_length(rest))) {
    const std::string name = name_of(rest[0]);
    const std::optional<std::string> value = value_of(rest.first(flag_length(rest)));
    const interop::TrtexecFlag* flag = is_own(name) && value ? nullptr : interop::find_trtexec_flag(name);
    if (flag == nullptr && !is_own(name)) refuse_unknown(name);
    if (flag != nullptr && !flag->ignored_because.empty()) {
      ignored[flag->ignored_because].push_back(name);
      continue;
    }
    const bool takes_value = flag == nullptr || flag->takes_value;
    if (takes_value && value.value_or("").empty()) fail("{0} needs a value, as in {0}=...", name);
    if (!takes_value && value) fail("{} takes no value, and was given '{}'", name, *value);
    values[name].push_back(value.value_or(""));
  }
  for (const auto& [reason, names] : ignored) warn(fmt::format("Ignored {}: {}", listed(names), reason));
  return CommandLine(std::move(values));
}

std::vector<std::pair<std::string, std::string>> named_texts(const CommandLine& flags, const std::string& flag) {
  std::vector<std::pair<std::string, std::string>> entries;
  for (const std::string& entry : interop::comma_list(join(flags.all(flag), ","))) {
    const bool is_quoted = entry.starts_with('\'');
    const size_t end = is_quoted ? entry.find("':", 1) : entry.rfind(':');
    if (end == std::string::npos || end == 0) fail("{}: '{}' is not a name and a value, as in NAME:VALUE", flag, entry);
    const std::string_view text = std::string_view(entry).substr(end + (is_quoted ? 2 : 1));
    entries.emplace_back(is_quoted ? entry.substr(1, end - 1) : entry.substr(0, end), trimmed(text));
  }
  return entries;
}

}  // namespace pliant::cli::trtexec
