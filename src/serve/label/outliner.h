#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "pliant/segment.h"
#include "serve/label/lazy.h"
#include "serve/label/pictures.h"
#include "serve/tasks/embedding_cache.h"

namespace pliant::serve {

struct Readiness {
  /// "loading" the model, "encoding" the picture, "ready" or "failed".
  std::string state;
  std::string problem;
};

/// Turns clicks and boxes on a folder's pictures into outlines, and encodes the pictures before they are needed.
/// At its end it waits for the work in hand.
class Outliner {
 public:
  Outliner(const LabelFolder& folder, DecodedPictures& pictures, std::function<Segmenter()> open);

  /// Nothing runs before the first call, so the page has the cores to itself while it opens.
  /// Has this picture encoded now, and the next ones when it is done. Waits no longer than `patience` for it.
  Readiness look_at(const std::string& picture, std::chrono::milliseconds patience);
  /// The parts of each prompt's object. Waits for the picture's encoding.
  std::vector<std::vector<Outline>> outline(const std::string& picture, std::vector<Prompt> prompts);

 private:
  void encode_wanted(const std::stop_token& stop);
  void encode_ahead(const std::stop_token& stop);
  /// Returns what went wrong, or nothing.
  std::string try_to_encode(const std::string& picture, bool is_wanted);
  bool is_encoded(const std::string& picture) { return embeddings_.find(pictures_.key_of(picture)) != nullptr; }

  const LabelFolder& folder_;
  DecodedPictures& pictures_;
  Lazy<Segmenter> segmenter_;
  EmbeddingCache embeddings_;
  std::once_flag warm_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  /// The picture that a page is waiting for, until it has been tried.
  std::string wanted_;
  /// The last one that failed, and why, until a page has been told.
  std::string failed_;
  std::string problem_;
  std::deque<std::string> ahead_;
  std::string being_encoded_ahead_;
  std::jthread wanted_thread_;
  std::jthread ahead_thread_;
};

}  // namespace pliant::serve
