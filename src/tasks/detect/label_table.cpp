#include "tasks/detect/label_table.h"

#include <algorithm>

#include "base/letter_case.h"

namespace pliant::detect {
namespace {

using Cells = std::vector<std::string>;

// The likelier first, and spelled as `heading_of` leaves them.
constexpr std::string_view kNameHeadings[] = {"name", "classname", "displayname", "label", "class", "category"};
constexpr std::string_view kNumberHeadings[] = {"index", "id", "classid", "categoryid", "number", "class", "label"};
/// A title, or Excel's "sep=;", may come before the headings.
constexpr size_t kMostTitleLines = 4;

Cells cells_of(std::string_view line, char separator) {
  Cells cells(1);
  bool is_quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    if (is_quoted && line.substr(at).starts_with("\"\"")) {
      cells.back() += line[at++];
    } else if (line[at] == '"' && (is_quoted || cells.back().empty())) {
      is_quoted = !is_quoted;
    } else if (line[at] == separator && !is_quoted) {
      cells.emplace_back();
    } else if (line[at] != ' ' || !cells.back().empty()) {
      cells.back() += line[at];
    }
  }
  for (std::string& cell : cells) cell.erase(cell.find_last_not_of(' ') + 1);
  return cells;
}

std::string heading_of(std::string_view cell) {
  std::string letters = lower_case(cell);
  std::erase_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; });
  return letters;
}

/// The first column under one of `wanted` that holds only numbers, or not only numbers.
std::optional<size_t> find_column(const Cells& headings, const std::vector<Cells>& rows,
                                  std::span<const std::string_view> wanted, bool of_numbers) {
  for (const std::string_view heading : wanted) {
    const auto column = static_cast<size_t>(std::ranges::find(headings, heading, heading_of) - headings.begin());
    const auto has_number = [&](const Cells& row) {
      return !row[column].empty() && row[column].find_first_not_of("0123456789") == std::string::npos;
    };
    if (column < headings.size() && std::ranges::all_of(rows, has_number) == of_numbers) return column;
  }
  return std::nullopt;
}

std::optional<std::vector<TableRow>> read_below(std::span<const std::string_view> lines, char separator) {
  const Cells headings = cells_of(lines[0], separator);
  const auto is_empty = [](const std::string& cell) { return cell.empty(); };
  if (std::ssize(headings) - std::ranges::count_if(headings, is_empty) < 2) return std::nullopt;
  std::vector<Cells> rows;
  for (const std::string_view line : lines.subspan(1)) {
    Cells cells = cells_of(line, separator);
    if (std::ranges::all_of(cells, is_empty)) continue;
    if (cells.size() != headings.size()) return std::nullopt;
    rows.push_back(std::move(cells));
  }
  const std::optional<size_t> names = find_column(headings, rows, kNameHeadings, /*of_numbers=*/false);
  const std::optional<size_t> numbers = find_column(headings, rows, kNumberHeadings, /*of_numbers=*/true);
  if (!names) return std::nullopt;
  std::vector<TableRow> table;
  for (const Cells& row : rows) table.push_back({numbers ? row[*numbers] : std::to_string(table.size()), row[*names]});
  return table;
}

}  // namespace

std::optional<std::vector<TableRow>> read_label_table(std::span<const std::string_view> lines) {
  for (size_t first = 0; first < std::min(lines.size(), kMostTitleLines + 1); ++first) {
    for (const char separator : {',', ';', '\t'}) {
      if (auto table = read_below(lines.subspan(first), separator)) return table;
    }
  }
  return std::nullopt;
}

}  // namespace pliant::detect
