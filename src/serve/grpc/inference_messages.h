#pragma once

#include <memory>
#include <string_view>

#include "serve/models/inference.h"

// ModelInferRequest and ModelInferResponse. They are read and written in place, so that no tensor is copied.
namespace pliant::serve {

/// A message in pieces, which `owner` keeps alive.
struct Pieces {
  std::vector<std::string_view> pieces;
  std::shared_ptr<const void> owner;
};

Pieces pieces_of(std::string message);

/// Raw tensors stay in `message`, which `owner` keeps alive. `id` is set even if a tensor is then refused.
Inference read_infer_request(std::string_view message, const std::shared_ptr<const void>& owner, std::string& id);

/// For a stream, these are wrapped in a ModelStreamInferResponse.
Pieces write_infer_response(Answer answer, const std::string& id, bool is_streamed);
Pieces write_stream_error(const std::string& message, const std::string& id);

/// protobuf's readers refuse a string that is not UTF-8.
std::string valid_utf8(std::string_view text);

}  // namespace pliant::serve
