#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace pliant {

/// Keeps the values that were used last. It may be used from several threads.
template <typename Key, typename Value>
class RecentCache {
 public:
  explicit RecentCache(size_t capacity) : capacity_(capacity) {}

  /// Null if there is none.
  std::shared_ptr<const Value> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->second;
  }

  /// Returns what the key now stands for: another thread's value, if that came first.
  std::shared_ptr<const Value> insert(const Key& key, std::shared_ptr<const Value> value) {
    const std::lock_guard lock(mutex_);
    if (const auto raced = places_.find(key); raced != places_.end()) return raced->second->second;
    recent_.emplace_front(key, value);
    places_.emplace(key, recent_.begin());
    if (recent_.size() > capacity_) {
      places_.erase(recent_.back().first);
      recent_.pop_back();
    }
    return value;
  }

  void erase(const Key& key) {
    const std::lock_guard lock(mutex_);
    if (auto place = places_.extract(key)) recent_.erase(place.mapped());
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const Value>>>;

  size_t capacity_;
  std::mutex mutex_;
  Entries recent_;  // the latest first
  std::map<Key, typename Entries::iterator> places_;
};

}  // namespace pliant
