#include "backends/cuda/constants.h"

#include <fmt/core.h>

namespace pliant::cuda {

Pointer Constants::packed(const std::string& key, Pack pack) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = ids_.try_emplace(key, static_cast<int>(packs_.size()));
  if (is_new) packs_.push_back(std::move(pack));
  return {Pointer::kConstant, entry->second};
}

Pointer Constants::buffer(BufferId id) {
  const Buffer& buffer = plan_.buffer(id);
  if (buffer.role != BufferRole::kConstant) return {Pointer::kBuffer, id};
  return packed(fmt::format("buffer {}", id), [&buffer] { return buffer.data.converted(buffer.type); });
}

std::vector<Constants::Pack> Constants::packs_from(size_t first) const {
  const std::lock_guard lock(mutex_);
  return {packs_.begin() + static_cast<ptrdiff_t>(first), packs_.end()};
}

std::string key_of(const View& view) {
  return fmt::format("{} at {}, {} by {}", view.buffer, to_string(view.offset), to_string(view.shape),
                     to_string(view.strides));
}

}  // namespace pliant::cuda
