#include "formats/darknet.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <sstream>

#include "base/fail.h"
#include "base/file.h"
#include "base/letter_case.h"
#include "base/lines.h"
#include "formats/identify.h"

namespace pliant::darknet {
namespace {

/// darknet ignores blanks wherever they stand. A no-break space comes with text copied from a web page.
std::string without_blanks_and_comment(std::string_view line) {
  line = line.substr(0, line.find_first_of("#;"));
  std::string kept;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line.substr(i).starts_with("\xC2\xA0")) {
      ++i;
    } else if (line[i] != ' ' && line[i] != '\t' && line[i] != '\x1A') {
      kept += lower_case(line[i]);
    }
  }
  return kept;
}

}  // namespace

std::string Section::place() const { return fmt::format("the [{}] at line {} of {}", name_, line_, file_); }

void Section::fail_value(const std::string& key, std::string_view expected) const {
  const auto& [value, line] = settings_.at(key);
  fail("{}, line {}: '{}' must be {}, not '{:.60}'", file_, line, key, expected, value);
}

std::string Section::text(const std::string& key, const std::string& fallback) const {
  return has(key) ? settings_.at(key).first : fallback;
}

std::vector<double> Section::reals(const std::string& key) const {
  std::vector<double> numbers;
  std::istringstream list(text(key, ""));
  for (std::string word; std::getline(list, word, ',');) {
    double number = 0;
    const char* end = word.data() + word.size();
    const auto parsed = std::from_chars(word.data(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(number))
      fail_value(key, "a number or a list of numbers");
    numbers.push_back(number);
  }
  return numbers;
}

std::vector<int64_t> Section::integers(const std::string& key, int64_t least, int64_t most) const {
  std::vector<int64_t> numbers;
  for (const double number : reals(key)) {
    if (number != std::floor(number) || number < static_cast<double>(least) || number > static_cast<double>(most)) {
      fail_value(key, fmt::format("whole, and from {} to {}", least, most));
    }
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

double Section::real(const std::string& key, double fallback) const {
  if (!has(key)) return fallback;
  const std::vector<double> numbers = reals(key);
  if (numbers.size() != 1) fail_value(key, "one number");
  return numbers[0];
}

int64_t Section::integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) const {
  if (!has(key)) return fallback;
  const std::vector<int64_t> numbers = integers(key, least, most);
  if (numbers.size() != 1) fail_value(key, "one number");
  return numbers[0];
}

std::vector<Section> parse_config(std::string_view text, const std::string& file) {
  if (identify(text) != FileKind::kUnknown || text.find('\0') != std::string_view::npos) {
    fail_wrong_kind(file, text, "a darknet .cfg file");
  }
  std::vector<Section> sections;
  size_t number = 0;
  for (const std::string_view typed : lines_of(text)) {
    ++number;
    const std::string line = without_blanks_and_comment(typed);
    if (line.empty()) continue;
    const size_t equals = line.find('=');
    if (line.starts_with('[') && line.ends_with(']')) {
      sections.emplace_back(line.substr(1, line.size() - 2), file, number);
    } else if (equals != std::string::npos && !sections.empty()) {
      sections.back().set(line.substr(0, equals), line.substr(equals + 1), number);
    } else {
      fail("{}, line {}: expected {}, but found '{:.60}'", file, number,
           sections.empty() ? "the [net] that starts a darknet .cfg file" : "[section] or key=value", typed);
    }
  }
  if (sections.empty() || (sections[0].name() != "net" && sections[0].name() != "network")) {
    fail("{} is not a darknet .cfg file: it does not start with [net]", file);
  }
  return sections;
}

Tensor read_weights(const std::string& path) {
  const auto file = MappedFile::open(path);
  const std::string_view bytes = file->bytes();
  struct {
    uint32_t major, minor, revision;
  } version{};
  constexpr uint32_t kLatestVersion = 1000;
  if (bytes.size() >= sizeof version) std::memcpy(&version, bytes.data(), sizeof version);
  // The count of training pictures grew to 64 bits in version 0.2.
  const size_t header = sizeof version + (version.major > 0 || version.minor >= 2 ? 8 : 4);
  if (bytes.size() < header || version.major >= kLatestVersion || version.minor >= kLatestVersion) {
    fail_wrong_kind(path, bytes, "a darknet .weights file");
  }
  const size_t count = (bytes.size() - header) / sizeof(float);
  return file->tensor(DType::kF32, {static_cast<int64_t>(count)}, bytes.substr(header, count * sizeof(float)));
}

}  // namespace pliant::darknet
