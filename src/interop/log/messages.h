#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace pliant::interop {

enum class Severity : uint8_t { kError, kAfterEffect, kWarning };

/// What to look for in the model, and which of a message's fields say where.
enum class Topic : uint8_t {
  kNone,
  kOutsideProfile,  ///< shape; input or binding
  kFixedAxis,       ///< input; axis and got, or shape
  kNeedsProfile,
  kFailedNode,   ///< node, op; a and b, the two sizes that disagree
  kParserLimit,  ///< node
  kOperator,     ///< op
  kNoKernel,
  kOpenEdge,  ///< An error by itself, but an after-effect of any other.
  kCorner,    ///< It says at which corner of a profile the next message holds.
};

/// A message of TensorRT, Triton or ONNX Runtime. `cause` and `fix` may use the pattern's fields.
struct KnownMessage {
  /// As LogText::find takes it.
  std::string_view pattern;
  std::string_view cause;
  std::string_view fix;
  Topic topic = Topic::kNone;
  Severity severity = Severity::kError;
  /// The ONNX operators that the message may be about, between blanks.
  std::string_view operators;
};

/// Where two patterns match the same words, the earlier one counts.
std::span<const KnownMessage> known_messages();

/// Error lines that only say that something failed.
std::span<const std::string_view> empty_errors();

}  // namespace pliant::interop
