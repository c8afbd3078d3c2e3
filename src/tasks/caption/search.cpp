#include "tasks/caption/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/fail.h"

namespace pliant {
namespace {

constexpr float kImpossible = -std::numeric_limits<float>::infinity();
constexpr int64_t kNoToken = -1;

struct Candidate {
  float score = 0;
  size_t beam = 0;
  int64_t token = 0;
};

/// The `count` best continuations of beams with these `scores`, the best first.
std::vector<Candidate> best_candidates(std::span<const float> log_probabilities, const std::vector<float>& scores,
                                       size_t count, int64_t forbidden) {
  const size_t vocabulary = log_probabilities.size() / scores.size();
  std::vector<Candidate> best;
  float worst = kImpossible;
  for (size_t beam = 0; beam < scores.size(); ++beam) {
    const std::span<const float> row = log_probabilities.subspan(beam * vocabulary, vocabulary);
    const float before = scores[beam];
    for (size_t token = 0; token < vocabulary; ++token) {
      const float score = before + row[token];
      if (!(score > worst) || static_cast<int64_t>(token) == forbidden) continue;
      best.insert(std::ranges::upper_bound(best, score, std::greater(), &Candidate::score),
                  {score, beam, static_cast<int64_t>(token)});
      if (best.size() > count) best.pop_back();
      if (best.size() == count) worst = best.back().score;
    }
  }
  if (best.empty()) {
    fail("the model's answer is not finite: its weights are damaged, or overflow in fp16 (try precision fp32)");
  }
  return best;
}

std::span<const float> share_of(std::span<const float> all, size_t picture, size_t pictures) {
  return all.subspan(picture * (all.size() / pictures), all.size() / pictures);
}

std::vector<Tokens> greedy_search(NextTokens& model, const Tokens& rows, const SearchRules& rules) {
  std::vector<Tokens> texts(rows.size(), rules.start);
  std::vector<bool> stopped(rows.size());
  for (size_t length = 0;;) {
    Tokens tokens = model.likeliest();
    for (size_t i = 0; i < rows.size(); ++i) {
      // The first step is always read in full, which shows a model that gives no numbers.
      if (length == 0 || (tokens[i] == rules.stop && length < rules.min_tokens)) {
        const int64_t forbidden = length < rules.min_tokens ? rules.stop : kNoToken;
        tokens[i] = best_candidates(share_of(model.log_probabilities(), i, rows.size()), {0}, 1, forbidden)[0].token;
      }
      stopped[i] = stopped[i] || tokens[i] == rules.stop;
      if (!stopped[i]) texts[i].push_back(tokens[i]);
    }
    if (++length == rules.max_tokens || std::count(stopped.begin(), stopped.end(), false) == 0) return texts;
    model.append(tokens, rows);
  }
}

/// One picture's texts.
class Beams {
 public:
  explicit Beams(const SearchRules& rules)
      : rules_(rules), texts_(rules.beams, rules.start), scores_(rules.beams, kImpossible) {
    scores_[0] = 0;  // they are all alike yet
  }

  bool is_done() const { return is_done_; }
  const Tokens& best() const { return best_; }

  /// Chooses token number `length`, counted from 1, and writes each beam's token and parent.
  void advance(std::span<const float> log_probabilities, size_t length, std::span<int64_t> tokens,
               std::span<int64_t> parents, size_t first_row) {
    // Twice as many as there are beams, so that enough remain if each beam stops.
    const std::vector<Candidate> candidates = best_candidates(log_probabilities, scores_, 2 * rules_.beams,
                                                              length <= rules_.min_tokens ? rules_.stop : kNoToken);
    const std::vector<Tokens> earlier = texts_;
    std::ranges::fill(scores_, kImpossible);
    size_t running = 0;
    for (size_t rank = 0; rank < candidates.size(); ++rank) {
      const auto [score, beam, token] = candidates[rank];
      Tokens text = earlier[beam];
      if (token != rules_.stop) text.push_back(token);
      if (token == rules_.stop || length == rules_.max_tokens) {
        if (rank < rules_.beams) finish(std::move(text), score / static_cast<float>(length));
      } else if (running < rules_.beams) {
        tokens[running] = token;
        parents[running] = static_cast<int64_t>(first_row + beam);
        scores_[running] = score;
        texts_[running++] = std::move(text);
      }
    }
    const bool is_full = finished_.size() == rules_.beams;
    is_done_ = running == 0 || (is_full && scores_[0] / static_cast<float>(length) <= finished_.back());
  }

 private:
  void finish(Tokens text, float mean) {
    if (finished_.empty() || mean > finished_[0]) best_ = std::move(text);
    finished_.insert(std::ranges::upper_bound(finished_, mean, std::greater()), mean);
    if (finished_.size() > rules_.beams) finished_.pop_back();
  }

  const SearchRules& rules_;
  std::vector<Tokens> texts_;
  std::vector<float> scores_;
  /// The mean log-probabilities of the best finished texts, the best first.
  std::vector<float> finished_;
  Tokens best_;
  bool is_done_ = false;
};

std::vector<Tokens> beam_search(NextTokens& model, Tokens parents, const SearchRules& rules) {
  const size_t pictures = parents.size() / rules.beams;
  std::vector<Beams> all(pictures, Beams(rules));
  Tokens tokens(parents.size(), rules.start.back());
  for (size_t length = 1;; ++length) {
    for (size_t i = 0; i < pictures; ++i) {
      if (all[i].is_done()) continue;
      const size_t first = i * rules.beams;
      all[i].advance(share_of(model.log_probabilities(), i, pictures), length, std::span(tokens).subspan(first),
                     std::span(parents).subspan(first), first);
    }
    if (std::ranges::all_of(all, &Beams::is_done)) break;
    model.append(tokens, parents);
  }
  std::vector<Tokens> texts;
  for (const Beams& beams : all) texts.push_back(beams.best());
  return texts;
}

}  // namespace

std::vector<Tokens> search(NextTokens& model, size_t pictures, const SearchRules& rules) {
  Tokens rows(pictures * rules.beams);
  std::iota(rows.begin(), rows.end(), 0);
  for (const int64_t token : rules.start) model.append(Tokens(rows.size(), token), rows);
  return rules.beams == 1 ? greedy_search(model, rows, rules) : beam_search(model, rows, rules);
}

}  // namespace pliant
