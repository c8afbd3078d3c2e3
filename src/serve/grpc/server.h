#pragma once

#include <memory>

#include "serve/http/server.h"
#include "serve/service.h"

namespace pliant::serve {

/// Triton's inference.GRPCInferenceService. Its end answers the requests that have come, and then closes the streams.
class GrpcServer {
 public:
  virtual ~GrpcServer() = default;
  /// "127.0.0.1:8001"
  virtual std::string address() const = 0;
};

/// Of the options it takes the address, the port, the token and the limits on bytes and workers. Null if this build has
/// no gRPC. Throws Error if it cannot listen.
std::unique_ptr<GrpcServer> start_grpc(Service& service, const HttpOptions& options);

}  // namespace pliant::serve
