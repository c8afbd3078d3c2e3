#include "serve/grpc/server.h"

// Built in place of the other files here when gRPC is not found.
namespace pliant::serve {

std::unique_ptr<GrpcServer> start_grpc(Service&, const HttpOptions&) { return nullptr; }

}  // namespace pliant::serve
