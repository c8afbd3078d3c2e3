#include <algorithm>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {
namespace {

constexpr size_t kMostStores = 4;

class MapMerger {
 public:
  explicit MapMerger(Plan& plan) : plan_(plan), last_write_(plan.buffers.size(), -1), uses_(plan) {}

  void run() {
    for (size_t number = 0; number < plan_.steps.size(); ++number) {
      Step& step = plan_.steps[number];
      const bool is_simple = is_map(step) && !has_reduction(step) && stores_in_order(plan_, step) &&
                             uses_.producer(step.stores[0].place->buffer);
      const std::optional<size_t> host = is_simple ? find_host(number) : std::nullopt;
      for (const BufferId id : buffers_written(step))
        last_write_[static_cast<size_t>(id)] = static_cast<int>(host.value_or(number));
      if (host) step.stores.clear();
    }
  }

 private:
  /// Tries the step that writes the last of this one's inputs, and then the others that read any of them.
  std::optional<size_t> find_host(size_t number) {
    const Step& step = plan_.steps[number];
    int ready = -1;
    std::vector<size_t> hosts;
    for (const BufferId id : buffers_read(step)) {
      ready = std::max(ready, last_write_[static_cast<size_t>(id)]);
      if (plan_.buffer(id).role != BufferRole::kConstant)
        hosts.insert(hosts.end(), uses_.readers(id).begin(), uses_.readers(id).end());
    }
    if (ready >= 0) hosts.insert(hosts.begin(), static_cast<size_t>(ready));
    for (const size_t host : hosts) {
      if (static_cast<int>(host) >= ready && host < number && join(plan_.steps[host], step)) return host;
    }
    return std::nullopt;
  }

  /// Both steps write their n-th elements together, so `guest` may use nothing else of what `host` writes.
  bool join(Step& host, Step guest) const {
    if (host.stores.empty() || !is_map(host) || host.stores.size() >= kMostStores ||
        product(host.shape) != product(guest.shape))
      return false;
    const Dims indices = plan_.dims->indices(host.shape);
    const Dim position = ravel(indices, host.shape);
    for (const Store& store : host.stores) {
      if (store.place->dim != 1 || !store.place->args.empty() || plan_.position(store.place) != position) return false;
    }
    reindex(guest, host.shape, reshape_indices(indices, host.shape, guest.shape));
    bool possible = true;
    rewrite_values(guest, [&](const Expr& expr) {
      for (const Store& store : host.stores) {
        if (expr->op != Op::kLoad || expr->buffer != store.place->buffer) continue;
        possible = possible && is_plain_load(expr) && plan_.position(expr) == position;
        return store.value;
      }
      return expr;
    });
    if (!possible) return false;
    host.stores.push_back(guest.stores[0]);
    add_nodes(host, guest.nodes);
    return true;
  }

  Plan& plan_;
  std::vector<int> last_write_;
  Uses uses_;
};

}  // namespace

void merge_maps(Plan& plan) { MapMerger(plan).run(); }

}  // namespace pliant
