#pragma once

#include "serve/http/router.h"

// KServe's part of the OpenAPI description.
namespace pliant::serve {

/// Its answer has that schema, or with none is empty.
std::string operation(std::string_view summary, std::string_view schema = "");
std::string inference_operation();
void add_kserve_schemas(Router& router);

}  // namespace pliant::serve
