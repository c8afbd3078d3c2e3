#include "cli/trtexec/log.h"

#include <fmt/core.h>

#include <array>
#include <ctime>

#include "base/lines.h"

namespace pliant::cli::trtexec {
namespace {

void write_lines(std::FILE* stream, char letter, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  // The two streams often go to one file.
  if (stream != stdout) std::fflush(stdout);
  for (const std::string_view line : lines_of(text)) fmt::print(stream, "[{}] [{}] {}\n", stamp.data(), letter, line);
}

}  // namespace

void inform(std::string_view text) { write_lines(stdout, 'I', text); }
void warn(std::string_view text) { write_lines(stderr, 'W', text); }
void complain(std::string_view text) { write_lines(stderr, 'E', text); }

}  // namespace pliant::cli::trtexec
