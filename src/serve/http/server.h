#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "pliant/error.h"
#include "serve/http/router.h"

namespace pliant::serve {

/// A request no larger is never refused for the sake of `max_buffered_bytes`.
constexpr size_t kSmallRequestBytes = size_t{64} << 10;

struct HttpOptions {
  /// A numeric address, or "localhost".
  std::string address = "127.0.0.1";
  /// 0 takes a free one.
  int port = 0;
  /// If set, every route that is not `open` needs "Authorization: Bearer TOKEN".
  std::string token;
  /// On loopback, Host must be localhost, a loopback address or one of these, with any port. Elsewhere it is checked
  /// only if there are some. Wherever it listens, an Origin must name the request's own Host.
  std::vector<std::string> allowed_hosts;
  /// A larger body gets a 413 before it is read.
  size_t max_body_bytes = size_t{256} << 20;
  /// The bodies of all unanswered requests together. Past this, or past `max_connections`, the answer is 503.
  size_t max_buffered_bytes = size_t{2} << 30;
  size_t max_connections = 4096;
  /// A client has this long to send a request that it has begun, and again to take the answer.
  std::chrono::milliseconds transfer_timeout{60'000};
  /// Threads that read and write the connections.
  int io_threads = 1;
  /// Threads for Handlers, and how many requests may wait for one before the answer is 503.
  int workers = 8;
  size_t max_waiting = 256;
};

class PortInUse : public Error {
 public:
  explicit PortInUse(const std::string& message) : Error(ErrorKind::kBadInput, message) {}
};

/// HTTP/1.1 on threads of its own.
class HttpServer {
 public:
  /// Listens at once. Throws PortInUse or another Error, naming the address, if it cannot.
  HttpServer(Router router, HttpOptions options);
  /// Drains.
  ~HttpServer();

  int port() const;
  /// "http://127.0.0.1:8000"
  std::string url() const;

  /// Closes the port and the idle connections, and returns at once.
  void stop_listening();
  /// Stops listening, and returns when every request that had begun has its answer.
  void drain();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pliant::serve
