#pragma once

#include "graph/graph.h"

namespace pliant::interop {

/// An attribute's value, or `fallback` if it is absent or of another type.
template <typename T>
T attribute_or(const Node& node, std::string_view name, const T& fallback) {
  const auto found = node.attributes.find(name);
  const T* value = found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
  return value != nullptr ? *value : fallback;
}

}  // namespace pliant::interop
