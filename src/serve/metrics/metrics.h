#pragma once

#include "serve/http/router.h"
#include "serve/service.h"

namespace pliant::serve {

/// GET /metrics: Prometheus's text format, with Triton's names.
void add_metrics_route(Router& router, const Service& service);

}  // namespace pliant::serve
