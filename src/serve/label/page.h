#pragma once

#include <span>
#include <string_view>

#include "serve/http/router.h"

namespace pliant::serve {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

/// The files of web/. The build writes this function.
std::span<const PageFile> page_files();

/// Serves them at the root.
void add_page_routes(Router& router);

}  // namespace pliant::serve
