#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/recent_cache.h"
#include "pliant/segment.h"

namespace pliant::serve {

/// The embeddings of one model that were used last, as many as fit a bound. Several threads may use it.
class EmbeddingCache {
 public:
  using Embedding = std::shared_ptr<const EncodedPicture>;

  static constexpr size_t kDefaultBytes = size_t{512} << 20;

  explicit EmbeddingCache(size_t most_bytes = kDefaultBytes) : most_bytes_(most_bytes) {}

  /// Null if there is none.
  Embedding find(const std::string& key);
  /// Calls `encode` if there is none. Callers with the same key wait for one call. If it throws, the next one tries.
  Embedding find_or_encode(const std::string& key, const std::function<EncodedPicture()>& encode);

 private:
  size_t most_bytes_;
  std::mutex mutex_;
  std::condition_variable encoded_;
  std::set<std::string> in_work_;
  /// A model's embeddings all have one size, and the first one tells how many fit.
  std::optional<RecentCache<std::string, EncodedPicture>> kept_;
};

}  // namespace pliant::serve
