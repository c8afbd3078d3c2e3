#include "base/fail.h"

namespace pliant {

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  const std::string message = fmt::vformat(format, args);
  throw Error(kind, kind == ErrorKind::kInternal ? "a fault in pliant: " + message : message);
}

}  // namespace pliant
