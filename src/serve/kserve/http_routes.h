#pragma once

#include "serve/http/router.h"
#include "serve/service.h"

namespace pliant::serve {

/// KServe v2, Triton's extensions to it, and the contract. `service` must outlive the routes.
void add_kserve_routes(Router& router, Service& service);

}  // namespace pliant::serve
