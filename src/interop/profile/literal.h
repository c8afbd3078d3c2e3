#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pliant/tensor.h"

namespace pliant::interop {

/// A value in Python, JSON or protobuf's text format. They share enough for one reader, which evaluates nothing.
struct Literal {
  enum Kind : uint8_t { kWord, kString, kGroup };
  Kind kind = kGroup;
  /// The `key` of `key = value`, `"key": value` or `key { ... }`. Empty if it has none.
  std::string key;
  /// A word, a string's contents, or the function that a group is the arguments of.
  std::string text;
  std::vector<Literal> items;
  /// Where its key starts, and where the value itself lies.
  size_t key_begin = 0;
  size_t begin = 0;
  size_t end = 0;
  size_t line = 1;

  /// The last item with that key, or null.
  const Literal* item(std::string_view name) const;
  /// It and all groups inside it, in the order of the text.
  std::vector<const Literal*> groups() const;
  /// These two throw, naming the line, for anything but whole numbers.
  int64_t number() const;
  Shape shape() const;
};

/// The whole text as one group. Throws for brackets that do not match.
Literal parse_literals(std::string_view text);

/// With blanks in place of every comment that starts with # or //.
std::string without_comments(std::string_view text);

}  // namespace pliant::interop
