#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace pliant {

/// A number, or a list of these.
struct NestedList {
  std::optional<double> number;
  std::vector<NestedList> items;

  /// 0 for a number, 1 for a list of numbers or an empty one, and so on.
  int depth() const;
};

/// Lists are in square or round brackets, with commas or spaces between items. The outermost brackets may be left out,
/// and there a semicolon or a line break ends a row. NumPy's and PyTorch's wrappers, such as array(...), are skipped.
NestedList parse_nested_list(std::string_view text);

}  // namespace pliant
