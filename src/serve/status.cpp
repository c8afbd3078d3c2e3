#include "serve/status.h"

#include <new>

#include "pliant/error.h"

namespace pliant::serve {

Failure failure_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const StatusError& refusal) {
    return {refusal.status(), refusal.what()};
  } catch (const Error& failure) {
    if (failure.kind() == ErrorKind::kDevice) return {503, failure.what()};
    return {failure.kind() == ErrorKind::kInternal ? 500 : 400, failure.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory"};
  } catch (const std::exception& failure) {
    return {500, failure.what()};
  } catch (...) {
    return {500, "a library failed without saying why"};
  }
}

}  // namespace pliant::serve
