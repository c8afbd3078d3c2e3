#include "serve/tasks/embedding_cache.h"

#include <algorithm>

namespace pliant::serve {
namespace {

size_t bytes_of(const EncodedPicture& picture) {
  size_t bytes = picture.embeddings.bytes();
  for (const auto& [name, features] : picture.more_features) bytes += features.bytes();
  return std::max<size_t>(bytes, 1);
}

}  // namespace

EmbeddingCache::Embedding EmbeddingCache::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return kept_ ? kept_->find(key) : nullptr;
}

EmbeddingCache::Embedding EmbeddingCache::find_or_encode(const std::string& key,
                                                         const std::function<EncodedPicture()>& encode) {
  std::unique_lock lock(mutex_);
  encoded_.wait(lock, [&] { return !in_work_.contains(key); });
  if (Embedding known = kept_ ? kept_->find(key) : nullptr) return known;
  in_work_.insert(key);
  lock.unlock();

  Embedding fresh;
  std::exception_ptr failure;
  try {
    fresh = std::make_shared<const EncodedPicture>(encode());
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  in_work_.erase(key);
  encoded_.notify_all();
  if (failure) std::rethrow_exception(failure);
  if (!kept_) kept_.emplace(most_bytes_ / bytes_of(*fresh));
  return kept_->insert(key, fresh);
}

}  // namespace pliant::serve
