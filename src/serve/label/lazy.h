#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

namespace pliant::serve {

/// A value that is made when it is first needed, such as a model that must be downloaded. After a failure, the next
/// caller tries again.
template <typename Value>
class Lazy {
 public:
  explicit Lazy(std::function<Value()> make) : make_(std::move(make)) {}

  const Value& get() {
    const std::lock_guard lock(mutex_);
    if (!value_) value_.emplace(make_());
    is_made_ = true;
    return *value_;
  }
  /// Does not wait.
  bool is_made() const { return is_made_; }

 private:
  std::function<Value()> make_;
  std::mutex mutex_;
  std::optional<Value> value_;
  std::atomic<bool> is_made_ = false;
};

}  // namespace pliant::serve
