#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/tensor.h"

namespace pliant::interop {

using Fields = std::map<std::string, std::string, std::less<>>;

/// A pasted log, made searchable. A search passes over blanks, line breaks and case, so wrapping does not matter.
class LogText {
 public:
  struct Match {
    /// Places among the log's characters that are not blank.
    size_t begin = 0;
    size_t end = 0;
    Fields fields;
  };

  struct Line {
    size_t number = 0;
    std::string text;
    size_t begin = 0;
    size_t end = 0;
  };

  explicit LogText(std::string_view raw);

  /// A pattern is text with fields: {#a} is a number, {[a} a list of numbers in brackets, {<a} the name just before the
  /// text, {>a} the name just after it, and {a} anything short. "..." is a gap of a few lines at most.
  std::vector<Match> find(std::string_view pattern) const;

  /// The lines that their logger marks as errors.
  const std::vector<Line>& error_lines() const { return error_lines_; }
  size_t line_number(size_t place) const;
  /// Everything that reads as a shape, such as (1,3,608,456) or 1x3x608x456.
  std::vector<Shape> shapes() const;
  bool is_empty() const { return dense_.empty(); }

 private:
  struct Part;
  static std::vector<Part> parts_of(std::string_view pattern);
  void add_line(std::string_view line, size_t number);
  bool match(const std::vector<Part>& parts, size_t part, size_t at, Match& found) const;
  bool match_number(const std::vector<Part>& parts, size_t part, size_t at, Match& found) const;
  std::string name_before(size_t at) const;
  std::string name_after(size_t at) const;

  /// The characters that are not blank, as they are and in lower case.
  std::string dense_;
  std::string lower_;
  /// What was dropped before each: 0, ' ' or '\n'.
  std::string gaps_;
  /// Where each line begins.
  std::vector<size_t> line_starts_;
  std::vector<Line> error_lines_;
};

/// The numbers of "[1,4,2]" or "{1 4 2}".
Shape numbers_in(std::string_view list);

}  // namespace pliant::interop
