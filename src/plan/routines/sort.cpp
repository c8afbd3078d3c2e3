#include <algorithm>
#include <bit>
#include <limits>

#include "plan/routines/host.h"

namespace pliant {
namespace {

/// An integer that orders as `key` does, with NaN last and the two zeros alike.
template <typename T>
int64_t ordinal_of(T key) {
  if constexpr (std::is_integral_v<T>) {
    return key;
  } else {
    if (key != key) return std::numeric_limits<int64_t>::max();
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const auto bits = std::bit_cast<Bits>(key);
    return bits < 0 ? std::numeric_limits<Bits>::min() - bits : bits;
  }
}

/// Returns how many keys were wanted.
template <typename T>
int64_t sort_row(std::span<const T> keys, const uint8_t* wanted, bool descending, std::span<int64_t> order) {
  // An ordinal and a position. No two are equal, so any way of sorting them is stable.
  using Item = std::pair<int64_t, int64_t>;
  const size_t room = 2 * order.size() + 64;
  std::vector<Item> best;
  std::optional<int64_t> cut_off;
  const auto drop_losers = [&] {
    if (best.size() <= order.size()) return;
    std::nth_element(best.begin(), best.begin() + std::ssize(order), best.end());
    cut_off = best[order.size()].first;
    best.resize(order.size());
  };

  int64_t count = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (wanted != nullptr && wanted[i] == 0) continue;
    ++count;
    const int64_t ordinal = descending ? ~ordinal_of(keys[i]) : ordinal_of(keys[i]);
    if (cut_off && ordinal >= *cut_off) continue;
    best.emplace_back(ordinal, i);
    if (best.size() == room) drop_losers();
  }
  drop_losers();
  std::sort(best.begin(), best.end());
  const auto end =
      std::transform(best.begin(), best.end(), order.begin(), [](const Item& item) { return item.second; });
  std::fill(end, order.end(), 0);
  return count;
}

}  // namespace

void run_on_host(const Sort& sort, const HostCall& call) {
  const Tensor& keys = call.operands[0];
  const auto length = static_cast<size_t>(keys.shape().back());
  const auto kept = static_cast<size_t>(call.results[0].shape().back());
  const bool is_masked = call.operands.size() > 1;
  with_number_type(keys.type(), [&]<typename T>(T) {
    call.for_each(row_count(keys.shape()), [&](int64_t task) {
      const auto row = static_cast<size_t>(task);
      const uint8_t* wanted = is_masked ? static_cast<uint8_t*>(call.operands[1].data()) + row * length : nullptr;
      const int64_t count = sort_row<T>(keys.values<T>().subspan(row * length, length), wanted, sort.descending,
                                        call.results[0].values<int64_t>().subspan(row * kept, kept));
      if (is_masked) call.results[1].values<int64_t>()[row] = count;
    });
  });
}

}  // namespace pliant
