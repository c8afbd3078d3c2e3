#pragma once

#include <set>

#include "serve/http/message.h"
#include "serve/models/ports.h"

// An inference over HTTP: JSON, and after it the bytes of the tensors that travel as binary.
namespace pliant::serve {

/// How the client wants its answer.
struct AnswerFormat {
  std::optional<std::string> id;
  bool is_binary = false;
  /// The outputs for which the opposite holds.
  std::set<std::string> exceptions;

  bool is_binary_output(const std::string& name) const { return is_binary != exceptions.contains(name); }
};

/// The length of the JSON at the start of the body. 0 means that the body is the bytes of a model's only input.
size_t json_length(const Request& request);

/// Binary tensors stay where they are in `body`.
Inference read_inference(std::string body, size_t json_bytes, AnswerFormat& format);
Inference read_raw_inference(std::string body, const Ports& ports);

Response write_answer(Answer answer, const AnswerFormat& format);

}  // namespace pliant::serve
