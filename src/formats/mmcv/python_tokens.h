#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pliant::mmcv {

struct Token {
  enum Kind : uint8_t {
    kName,
    kNumber,
    kString,
    kFormatString,
    kSymbol,
    kEndOfStatement,
    kEndOfText,
  };
  Kind kind = kEndOfText;
  /// As it is written, but for a string: its contents.
  std::string text;
  size_t line = 0;

  bool is(std::string_view symbol) const { return kind == kSymbol && text == symbol; }
};

/// The words of Python source, in which brackets match. The last two end a statement and the text.
/// `file` is for messages.
std::vector<Token> python_tokens(std::string_view source, const std::string& file);

}  // namespace pliant::mmcv
