#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace pliant {

/// BERT's tokenizer.
class WordPiece {
 public:
  /// From a checkpoint's tokenizer.json or vocab.txt, and its tokenizer_config.json.
  explicit WordPiece(const std::map<std::string, std::string>& assets);

  /// With no [CLS] or [SEP]. Text that looks like one of those is only text.
  std::vector<int64_t> encode(std::string_view text) const;
  /// Leaves out special tokens, and ids beyond the vocabulary.
  std::string decode(std::span<const int64_t> ids) const;

 private:
  std::vector<std::u32string> split_into_words(std::string_view text) const;
  void encode_word(std::u32string_view word, std::vector<int64_t>& ids) const;

  std::unordered_map<std::string, int64_t> ids_;
  std::unordered_map<int64_t, std::string> pieces_;
  bool lowers_case_ = true;
  bool strips_accents_ = true;
};

}  // namespace pliant
