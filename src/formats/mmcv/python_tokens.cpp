#include "formats/mmcv/python_tokens.h"

#include <charconv>

#include "base/fail.h"
#include "base/lines.h"
#include "base/unicode.h"

namespace pliant::mmcv {
namespace {

constexpr size_t kMostNesting = 64;
constexpr std::string_view kOpening = "([{";
constexpr std::string_view kClosing = ")]}";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0; }

class Tokeniser {
 public:
  Tokeniser(std::string_view source, std::string file) : file_(std::move(file)) {
    for (const std::string_view line : lines_of(source)) text_.append(line).push_back('\n');
    rest_ = text_;
  }

  std::vector<Token> run() && {
    while (!rest_.empty()) step();
    if (!open_.empty()) fail("{}, line {}: '{}' is never closed", file_, open_.back().line, open_.back().text);
    add(Token::kEndOfStatement, "");
    add(Token::kEndOfText, "");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string text) { tokens_.push_back({kind, std::move(text), line_}); }

  std::string take(size_t count) {
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(taken.size());
    line_ += std::ranges::count(taken, '\n');
    return taken;
  }

  void step() {
    const char c = rest_[0];
    if (c == '#') {
      take(rest_.find('\n'));
    } else if (rest_.starts_with("\\\n") || rest_.starts_with(kNoBreakSpace)) {
      take(2);
    } else if (c == ' ' || c == '\t' || c == '\f' || c == '\x1A' || c == '\n' || c == ';') {
      if ((c == '\n' || c == ';') && open_.empty()) add(Token::kEndOfStatement, "");
      take(1);
    } else if (c == '"' || c == '\'') {
      string("");
    } else if (is_digit(c) || (c == '.' && is_digit(rest_[1]))) {
      number();
    } else if (is_letter(c)) {
      word();
    } else {
      symbol();
    }
  }

  void word() {
    size_t end = 0;
    while ((is_letter(rest_[end]) || is_digit(rest_[end])) && !rest_.substr(end).starts_with(kNoBreakSpace)) ++end;
    std::string name = take(end);
    if (name.size() <= 2 && (rest_[0] == '"' || rest_[0] == '\'')) return string(name);
    add(Token::kName, std::move(name));
  }

  void number() {
    size_t end = 1;
    const auto signs_exponent = [&] {
      return (rest_[end] == '-' || rest_[end] == '+') && (rest_[end - 1] | 0x20) == 'e';
    };
    while (std::isalnum(static_cast<unsigned char>(rest_[end])) != 0 || rest_[end] == '.' || rest_[end] == '_' ||
           signs_exponent())
      ++end;
    add(Token::kNumber, take(end));
  }

  void symbol() {
    const char c = rest_[0];
    add(Token::kSymbol, take(rest_.starts_with("**") || rest_.starts_with("//") || rest_.starts_with("==") ? 2 : 1));
    if (kOpening.find(c) != std::string_view::npos) open_.push_back(tokens_.back());
    if (open_.size() > kMostNesting)
      fail("{}, line {}: brackets are nested more than {} deep", file_, line_, kMostNesting);
    if (const size_t kind = kClosing.find(c); kind != std::string_view::npos) {
      if (open_.empty() || open_.back().text[0] != kOpening[kind])
        fail("{}, line {}: '{}' closes nothing", file_, line_, c);
      open_.pop_back();
    }
  }

  /// What the characters after a backslash stand for.
  std::string escaped() {
    constexpr std::string_view kLetters = "ntr\\'\"";
    constexpr std::string_view kMeanings = "\n\t\r\\'\"";
    const char c = take(1)[0];
    if (const size_t i = kLetters.find(c); i != std::string_view::npos) return {kMeanings[i]};
    if (c == '\n') return "";
    const std::string_view digits = rest_.substr(0, c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0);
    uint32_t code = 0;
    if (digits.empty() || std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end()) return {'\\', c};
    if (code > 0x10FFFF) return {'\\', c};
    take(digits.size());
    std::string letter;
    append_utf8(letter, code);
    return letter;
  }

  void string(const std::string& prefix) {
    const size_t first_line = line_;
    const bool raw = prefix.find_first_of("rR") != std::string::npos;
    const std::string quote = take(rest_.starts_with(std::string(3, rest_[0])) ? 3 : 1);
    std::string contents;
    while (!rest_.starts_with(quote)) {
      if (rest_.empty() || (rest_[0] == '\n' && quote.size() == 1)) {
        fail("{}, line {}: a string is never closed", file_, first_line);
      }
      const std::string next = take(1);
      contents += next != "\\" ? next : raw ? next + take(1) : escaped();
    }
    take(quote.size());
    add(prefix.find_first_of("fF") != std::string::npos ? Token::kFormatString : Token::kString, std::move(contents));
  }

  std::string file_;
  /// Every line ends in a line feed, so looking ahead within a word is safe.
  std::string text_;
  std::string_view rest_;
  size_t line_ = 1;
  std::vector<Token> tokens_;
  std::vector<Token> open_;
};

}  // namespace

std::vector<Token> python_tokens(std::string_view source, const std::string& file) {
  return Tokeniser(source, file).run();
}

}  // namespace pliant::mmcv
