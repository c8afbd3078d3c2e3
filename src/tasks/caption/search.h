#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pliant {

using Tokens = std::vector<int64_t>;

/// A model that continues several texts at once, a token at a time. Each is a row, and a picture's beams are
/// neighbours.
class NextTokens {
 public:
  virtual ~NextTokens() = default;

  /// Row i becomes what row parents[i] was, followed by tokens[i].
  virtual void append(const Tokens& tokens, const Tokens& parents) = 0;
  /// [rows, vocabulary], for the token that comes next. Good until the next `append`.
  virtual std::span<const float> log_probabilities() = 0;
  /// Each row's likeliest token, which costs less to fetch.
  virtual Tokens likeliest() = 0;
};

struct SearchRules {
  /// What every text starts with: at least one token.
  Tokens start;
  int64_t stop = 0;
  size_t beams = 1;
  /// Both count the tokens after `start`.
  size_t min_tokens = 0;
  size_t max_tokens = 1;
};

/// Each picture's text, from `start` to just before `stop`. It follows `generate` of transformers: greedy with one
/// beam, and else the best finished text by its mean log-probability.
std::vector<Tokens> search(NextTokens& model, size_t pictures, const SearchRules& rules);

}  // namespace pliant
