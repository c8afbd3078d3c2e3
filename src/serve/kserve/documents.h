#pragma once

#include <exception>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "serve/service.h"

// Every answer but an inference's, as JSON under Triton's names. gRPC sends the same documents as protobuf.
namespace pliant::serve {

using Document = nlohmann::ordered_json;

Document server_metadata();
Document model_metadata(const Service& service, const std::string& model, const std::string& version);
Document model_config(const Service& service, const std::string& model, const std::string& version);
/// An empty model or version stands for all.
Document model_statistics(const Service& service, const std::string& model, const std::string& version);
/// As `pliant inspect --json` has it, and under "text" as `pliant inspect` does.
Document model_contract(const Service& service, const std::string& model, const std::string& version);
Document repository_index(const Service& service, bool only_ready);

/// Bytes that are not UTF-8 become U+FFFD.
std::string text_of(const Document& document);
/// {"error": ...}, with "problems" and "nearest" as `pliant check --json` has them.
std::string refusal_json(const ShapeError& error);

/// Throws a 400 for a parameter of a load that would bring a config or a file from the client.
void check_load_parameter(std::string_view name);

}  // namespace pliant::serve
