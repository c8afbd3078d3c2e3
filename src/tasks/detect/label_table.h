#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pliant::detect {

struct TableRow {
  /// As it is written. The row's place, if the table has no column of numbers.
  std::string number;
  std::string name;
};

/// The classes of a spreadsheet's table, whose cells are parted by commas, semicolons or tabs. Nothing unless a heading
/// says which column holds the names.
std::optional<std::vector<TableRow>> read_label_table(std::span<const std::string_view> lines);

}  // namespace pliant::detect
