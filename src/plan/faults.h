#pragma once

#include <cstdint>
#include <string>

#include "pliant/error.h"

// A kCheckIndex or a kCheckFinite holds, as its constant, the number of a site: the words that say where it stands. A
// number survives fusion, fits in a kernel's arguments, and can be reported after its plan is gone.
namespace pliant {

/// A 16-bit plan gave NaN or an infinity. A caller that chose the precision itself may try again in another.
class OverflowError : public Error {
 public:
  explicit OverflowError(const std::string& message) : Error(ErrorKind::kBadInput, message) {}
};

/// Equal words get one number, which is never 0.
int64_t fault_site(const std::string& words);

/// `site` is that of a node's name, or 0.
[[noreturn]] void fail_on_index(int64_t site, int64_t index, int64_t size);
/// `site` is that of the whole message.
[[noreturn]] void fail_on_non_finite(int64_t site);

}  // namespace pliant
