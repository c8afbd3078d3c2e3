#include "serve/health.h"

#include "base/log.h"
#include "runtime/backend.h"
#include "serve/status.h"

namespace pliant::serve {

void Health::add_device(const std::string& device) {
  if (!device.starts_with("cuda")) return;
  // Allocated now, so that a GPU which is merely full passes.
  const std::shared_ptr<Backend> backend = open_backend(device);
  const auto held = std::make_shared<std::pair<std::shared_ptr<Backend>, std::shared_ptr<void>>>(
      backend, backend->allocate(sizeof(int)));
  add_probe(device, [held] {
    int word = 0;
    held->first->copy(&word, held->second.get(), sizeof word);
  });
}

void Health::add_probe(const std::string& device, std::function<void()> probe) {
  const std::lock_guard lock(mutex_);
  probes_[device] = std::move(probe);
}

void Health::check() const {
  if (!is_live_) throw StatusError(503, cause_);
}

void Health::probe_after(const Error& error) {
  const std::lock_guard lock(mutex_);
  for (auto probe = probes_.begin(); probe != probes_.end() && is_live_; ++probe) {
    try {
      probe->second();
    } catch (const Error&) {
      cause_ = fmt::format("{} has failed, and the server must be restarted: {}", probe->first, error.what());
      is_live_ = false;
      log(LogLevel::kWarning, "{}", cause_);
    }
  }
}

}  // namespace pliant::serve
