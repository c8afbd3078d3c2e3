#include "plan/faults.h"

#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/fail.h"

namespace pliant {
namespace {

class Sites {
 public:
  int64_t number_of(const std::string& words) {
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = numbers_.try_emplace(words, std::ssize(words_) + 1);
    if (is_new) words_.push_back(&entry->first);
    return entry->second;
  }

  std::string words_of(int64_t site) {
    const std::lock_guard lock(mutex_);
    return site >= 1 && site <= std::ssize(words_) ? *words_[static_cast<size_t>(site - 1)] : "";
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, int64_t> numbers_;
  std::vector<const std::string*> words_;
};

Sites& sites() {
  static Sites all;
  return all;
}

}  // namespace

int64_t fault_site(const std::string& words) { return sites().number_of(words); }

void fail_on_index(int64_t site, int64_t index, int64_t size) {
  const std::string node = sites().words_of(site);
  const std::string place = node.empty() ? "" : node + ": ";
  if (index < 0 && size == 0) fail("{}the index {} is out of range: it cannot be negative", place, index);
  fail("{}the index {} is out of range for an axis of size {}", place, index, size);
}

void fail_on_non_finite(int64_t site) { throw OverflowError(sites().words_of(site)); }

}  // namespace pliant
