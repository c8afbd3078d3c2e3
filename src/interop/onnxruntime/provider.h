#pragma once

#include "interop/onnxruntime/host_api.h"
#include "pliant/engine.h"

namespace pliant::ort {

constexpr const char* kProviderName = "PliantExecutionProvider";

/// pliant's part in one session.
class Provider : public OrtEp {
 public:
  /// Throws for a wrong option, and for a device that cannot be used.
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void set_option(const std::string& key, std::string_view value);
  void claim_nodes(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) const;
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** nodes, OrtNodeComputeInfo** compiled) const;

  const OrtLogger* logger_;
  EngineOptions options_;
  std::vector<std::string> excluded_operators_;
};

}  // namespace pliant::ort
