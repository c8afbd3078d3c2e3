#include "tasks/caption/word_piece.h"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/lines.h"
#include "base/log.h"
#include "base/unicode.h"
#include "formats/config.h"
#include "formats/identify.h"

namespace pliant {
namespace {

constexpr const char* kUnknown = "[UNK]";
constexpr std::string_view kSpecial[] = {"[PAD]", kUnknown, "[CLS]", "[SEP]", "[MASK]", "[DEC]", "[ENC]"};
constexpr std::string_view kContinuation = "##";
/// No space comes before a piece that starts so.
constexpr std::string_view kClinging[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
constexpr size_t kLongestWord = 100;

bool is_among(char32_t letter, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(letter));
  return category >= first && category <= last;
}

bool is_space(char32_t letter) {
  return letter == '\t' || letter == '\n' || letter == '\r' ||
         is_among(letter, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_dropped(char32_t letter) {
  return letter == U'\uFFFD' || is_among(letter, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

/// Punctuation and Chinese characters.
bool stands_alone(char32_t letter) {
  constexpr std::pair<char32_t, char32_t> kIdeographs[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                           {0x20000, 0x2A6DF}, {0x2A700, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  if (letter < 128) return std::ispunct(static_cast<int>(letter)) != 0;
  return is_among(letter, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) ||
         std::ranges::any_of(kIdeographs, [&](auto range) { return letter >= range.first && letter <= range.second; });
}

std::unordered_map<std::string, int64_t> read_vocabulary(const std::map<std::string, std::string>& assets) {
  std::unordered_map<std::string, int64_t> ids;
  if (assets.contains("tokenizer.json")) {
    const Config tokenizer(assets.at("tokenizer.json"), "tokenizer.json");
    const std::string type = tokenizer.text("model.type", "WordPiece");
    if (type != "WordPiece") fail("expected a WordPiece tokenizer, but tokenizer.json describes a {} one", type);
    for (auto& [piece, id] : tokenizer.integers("model.vocab")) ids.emplace(piece, id);
  } else if (assets.contains("vocab.txt")) {
    const std::string_view text = assets.at("vocab.txt");
    refuse_stand_in("vocab.txt", text, "a vocabulary");
    int64_t id = 0;
    for (const std::string_view line : lines_of(text.substr(0, text.find_last_not_of(" \t\r\n") + 1))) {
      std::string piece(line);
      std::erase_if(piece, [](char letter) { return letter == ' ' || letter == '\t'; });  // no piece holds one
      if (piece.empty()) log(LogLevel::kWarning, "line {} of vocab.txt is blank, and counts as a token", id + 1);
      ids[piece] = id++;
    }
  } else {
    fail("the model has no vocabulary");
  }
  if (!ids.contains(kUnknown)) fail("the model's vocabulary is not BERT's kind: it has no {}", kUnknown);
  return ids;
}

}  // namespace

WordPiece::WordPiece(const std::map<std::string, std::string>& assets) : ids_(read_vocabulary(assets)) {
  for (const auto& [piece, id] : ids_) pieces_.emplace(id, piece);
  if (const auto text = assets.find("tokenizer_config.json"); text != assets.end()) {
    const Config config(text->second, text->first);
    lowers_case_ = config.flag("do_lower_case", true);
    strips_accents_ = config.flag("strip_accents", lowers_case_);
  }
}

std::vector<std::u32string> WordPiece::split_into_words(std::string_view text) const {
  std::vector<std::u32string> words(1);
  const std::u32string letters = decode_utf8(text);
  for (const char32_t letter : strips_accents_ ? without_accents(letters) : letters) {
    if (is_space(letter)) {
      words.emplace_back();
    } else if (stands_alone(letter)) {
      words.emplace_back(1, letter);
      words.emplace_back();
    } else if (!is_dropped(letter)) {
      const auto lower = static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(letter)));
      words.back().push_back(lowers_case_ ? lower : letter);
    }
  }
  return words;
}

// The longest known piece, again and again. A word with a rest that no piece matches is unknown as a whole.
void WordPiece::encode_word(std::u32string_view word, std::vector<int64_t>& ids) const {
  const size_t before = ids.size();
  for (size_t start = 0; start < word.size();) {
    std::string piece(start > 0 ? kContinuation : "");
    std::pair<size_t, int64_t> longest{start, 0};
    for (size_t end = start; end < word.size() && word.size() <= kLongestWord; ++end) {
      append_utf8(piece, word[end]);
      if (const auto known = ids_.find(piece); known != ids_.end()) longest = {end + 1, known->second};
    }
    if (longest.first == start) {
      ids.resize(before);
      ids.push_back(ids_.at(kUnknown));
      return;
    }
    start = longest.first;
    ids.push_back(longest.second);
  }
}

std::vector<int64_t> WordPiece::encode(std::string_view text) const {
  std::vector<int64_t> ids;
  for (const std::u32string& word : split_into_words(text)) encode_word(word, ids);
  return ids;
}

std::string WordPiece::decode(std::span<const int64_t> ids) const {
  std::string text;
  for (const int64_t id : ids) {
    const auto found = pieces_.find(id);
    if (found == pieces_.end() || std::ranges::count(kSpecial, found->second) > 0) continue;
    std::string_view piece = found->second;
    if (!text.empty() && piece.starts_with(kContinuation)) {
      piece.remove_prefix(kContinuation.size());
    } else if (!text.empty() && std::ranges::none_of(kClinging, [&](auto start) { return piece.starts_with(start); })) {
      text += ' ';
    }
    text += piece;
  }
  return text;
}

}  // namespace pliant
