#pragma once

#include <optional>
#include <string>

#include "contract/signature.h"
#include "shape/parts.h"

namespace pliant {

/// Where a size comes from.
struct Origin {
  enum Kind : uint8_t {
    kUnknown,   ///< An attribute, or the operator's own rule.
    kInput,     ///< An axis of the input `value`.
    kWeight,    ///< An axis of the weight `value`.
    kConstant,  ///< An element of the constant `value`.
    kNode,      ///< `node` computed it.
  };
  Kind kind = kUnknown;
  std::string value;
  int axis = -1;
  /// For kConstant, the node that made a size of it, if one did: there an exporter froze the size that it saw.
  const Node* node = nullptr;
};

/// A computed size is put down to the node that last held it. A constant, a clamped size or an input's own axis is
/// followed back to where it began.
Origin origin_of(const Graph& graph, const Trace& trace, const Operand& operand);

/// A number among the sizes that a node is handed.
struct FrozenSize {
  int64_t size = 0;
  Origin origin;
};

/// Where the node of `condition` is handed its sizes as numbers and none of them follows `symbols`, the exporter froze
/// those axes. This finds the number that most likely stands where they should.
std::optional<FrozenSize> frozen_size(const Graph& graph, const Trace& trace, const Condition& condition,
                                      const SymbolSet& symbols);

/// "axis 0 of the weight 'fc.weight' (1024x768)", "/neck/Resize".
std::string origin_text(const Trace& trace, const Origin& origin);

/// The node's name, and its operator unless the name tells it.
std::string node_text(const Node& node);

/// The input of `node` that gives its output's sizes as numbers, such as Reshape's target; empty if it has none.
std::string sizes_input_of(const Node& node);

}  // namespace pliant
