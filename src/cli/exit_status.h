#pragma once

#include "cli/command.h"
#include "pliant/error.h"

namespace pliant::cli {

inline ExitStatus status_of(ErrorKind kind) {
  if (kind == ErrorKind::kRefused) return kNo;
  return kind == ErrorKind::kBadInput ? kBadCall : kFailure;
}

}  // namespace pliant::cli
