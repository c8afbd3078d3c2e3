#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "plan/routines/host.h"

namespace pliant {
namespace {

/// An integer that orders as `key` does, with NaN last and the two zeros alike.
template <typename T>
int64_t ordinal_of(T key) {
  if constexpr (std::is_integral_v<T>) {
    return key;
  } else {
    if (std::isnan(key)) return std::numeric_limits<int64_t>::max();
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const auto bits = std::bit_cast<Bits>(key);
    return bits < 0 ? std::numeric_limits<Bits>::min() - bits : bits;
  }
}

/// An ordinal and a position. No two are equal, so any way of sorting them is stable.
using Item = std::pair<int64_t, int64_t>;

/// With fewer items, comparing them is quicker.
constexpr size_t kFewestForRadix = 1024;

/// Sorts by ordinal alone, a digit at a time. Equal ordinals keep their order.
void radix_sort(std::vector<Item>& items) {
  constexpr int kDigitBits = 11;
  const auto [least, greatest] = std::ranges::minmax(items, {}, &Item::first);
  const auto above_least = [from = static_cast<uint64_t>(least.first)](const Item& item) {
    return static_cast<uint64_t>(item.first) - from;
  };
  const auto bits = static_cast<int>(std::bit_width(above_least(greatest)));
  std::vector<Item> moved(items.size());
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    std::array<size_t, size_t{1} << kDigitBits> places{};
    const auto place = [&](const Item& item) -> size_t& {
      return places[(above_least(item) >> shift) % places.size()];
    };
    for (const Item& item : items) ++place(item);
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const Item& item : items) moved[place(item)++] = item;
    items.swap(moved);
  }
}

/// Returns how many keys were wanted.
template <typename T>
int64_t sort_row(std::span<const T> keys, const uint8_t* wanted, bool descending, std::span<int64_t> order) {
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
  if (!cut_off && best.size() >= kFewestForRadix) {  // still in the order of their positions
    radix_sort(best);
  } else {
    std::sort(best.begin(), best.end());
  }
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
