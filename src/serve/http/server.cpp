#include "serve/http/server.h"

#include <sys/resource.h>

#include <atomic>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <future>
#include <list>

#include "base/fail.h"
#include "base/log.h"
#include "base/start_thread.h"
#include "base/text.h"
#include "serve/http/guard.h"
#include "serve/http/inflate.h"
#include "serve/worker_pool.h"

namespace pliant::serve {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

constexpr uint32_t kMostHeaderBytes = 64 << 10;
/// Beast reads at most this much at a time.
constexpr size_t kReadBytes = size_t{64} << 10;
constexpr auto kIdleTimeout = 10min;
/// For a client to finish sending a request that was refused, and for any transfer once the server is stopping.
constexpr auto kGrace = 5s;
constexpr auto kSweepInterval = 500ms;

/// What the connections of all threads share.
struct Site {
  Router router;
  HttpOptions options;
  WorkerPool workers{options.workers, options.max_waiting};
  bool is_on_loopback = is_loopback(options.address);
  std::atomic<size_t> connections = 0;
  std::atomic<size_t> buffered_bytes = 0;
  std::atomic<bool> is_stopping = false;
};

Fields parse_query(std::string_view query) {
  Fields fields;
  for (const std::string_view pair : split(query, '&')) {
    if (pair.empty()) continue;
    std::string text(pair);
    std::ranges::replace(text, '+', ' ');
    const size_t sign = std::min(text.find('='), text.size());
    fields.emplace_back(percent_decoded(text.substr(0, sign)),
                        percent_decoded(text.substr(std::min(sign + 1, text.size()))));
  }
  return fields;
}

std::string head_of(const Response& response, bool keeps_alive) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n", response.status,
                                 std::string_view(http::obsolete_reason(static_cast<http::status>(response.status))));
  const auto add = [&](std::string_view name, std::string_view value) {
    head.append(name).append(": ");
    for (const char letter : value) head += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    head += "\r\n";
  };
  size_t length = response.body.size();
  for (const std::string_view part : response.parts) length += part.size();
  if (response.status != 204 && response.status != 304) add("Content-Length", std::to_string(length));
  if (!response.content_type.empty()) add("Content-Type", response.content_type);
  add("X-Content-Type-Options", "nosniff");
  add("Connection", keeps_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) add(name, value);
  return head + "\r\n";
}

/// One client. It always awaits exactly one thing, a read, a write or a handler's reply, and ends only when that comes.
class Connection {
 public:
  Connection(Socket socket, Site& site) : socket_(std::move(socket)), site_(site) {}

  /// `forget` destroys the connection.
  void start(std::function<void()> forget) {
    forget_ = std::move(forget);
    ErrorCode ignored;
    std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    read_header(site_.options.transfer_timeout);
  }

  /// Closing the socket fails what it awaits.
  void close_if_late(Clock::time_point now) {
    ErrorCode ignored;
    const bool has_begun = awaits_header_ && (buffer_.size() > 0 || parser_->got_some());
    if (site_.is_stopping && deadline_) {
      const bool is_idle = awaits_header_ && !has_begun;
      deadline_ = is_idle && socket_.available(ignored) == 0 ? now : std::min(*deadline_, now + kGrace);
    } else if (has_begun) {
      deadline_ = std::min(*deadline_, now + site_.options.transfer_timeout);
    }
    if (deadline_ && *deadline_ <= now) std::ignore = socket_.close(ignored);
  }

 private:
  void end() {
    count_body(0);
    std::exchange(forget_, nullptr)();
  }

  void count_body(size_t bytes) {
    const size_t total = site_.buffered_bytes += bytes - std::exchange(counted_bytes_, bytes);
    if (bytes > kSmallRequestBytes && total > site_.options.max_buffered_bytes) {
      fail_with(503, "the server is busy: it holds {} bytes of requests", site_.options.max_buffered_bytes);
    }
  }

  void read_header(Clock::duration patience) {
    request_ = {};
    parser_.emplace();
    parser_->header_limit(kMostHeaderBytes);
    parser_->body_limit(site_.options.max_body_bytes);
    deadline_ = Clock::now() + patience;
    awaits_header_ = true;
    read();
  }

  /// The header comes by itself, and then the body piece by piece.
  void read() {
    http::async_read_some(socket_, buffer_, *parser_, [this](ErrorCode error, size_t) {
      const bool had_header = !std::exchange(awaits_header_, false);
      const bool is_malformed = error.category() == http::make_error_code(http::error::bad_method).category() &&
                                error != http::error::end_of_stream && error != http::error::partial_message;
      if (error && !is_malformed) return end();
      try {
        if (error) refuse_malformed(error);
        had_header ? take_body() : take_header();
      } catch (...) {
        respond(error_response(std::current_exception()));
      }
    });
  }

  [[noreturn]] void refuse_malformed(ErrorCode error) const {
    if (error == http::error::body_limit) {
      fail_with(413, "the body is over this server's limit of {} bytes", site_.options.max_body_bytes);
    }
    if (error == http::error::header_limit) fail_with(431, "the header is over {} bytes", kMostHeaderBytes);
    fail_with(400, "this is not an HTTP/1 request: {}", error.message());
  }

  void take_header() {
    const auto& message = parser_->get();
    const std::string_view target = message.target();
    const size_t mark = target.find('?');
    request_.method = method_ = message.method_string();
    request_.path = target.substr(0, mark);
    if (mark != std::string_view::npos) request_.query = parse_query(target.substr(mark + 1));
    for (const auto& field : message) request_.headers.emplace_back(field.name_string(), field.value());

    if (site_.connections > site_.options.max_connections) {
      is_surplus_ = true;
      fail_with(503, "the server is busy: it has {} connections", site_.options.max_connections);
    }
    check_host_and_origin(request_, site_.is_on_loopback, site_.options.allowed_hosts);
    route_ = &site_.router.match(request_);
    if (!route_->open) check_token(request_.header("Authorization").value_or(""), site_.options.token);

    deadline_ = Clock::now() + site_.options.transfer_timeout;
    // Here a lack of memory can still be answered. Pages are not touched until their bytes come.
    const size_t length = parser_->content_length().value_or(0);
    parser_->get().body().reserve(length);
    if (length > buffer_.capacity()) buffer_.reserve(kReadBytes);
    if (parser_->is_done() || !equal_in_any_case(request_.header("Expect").value_or(""), "100-continue")) {
      return take_body();
    }
    write({asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n"))}, &Connection::read);
  }

  /// Only bytes that have come are counted, so a client cannot hold room by announcing a body.
  void take_body() {
    std::string& body = parser_->get().body();
    count_body(body.size());
    // A lack of memory inside Beast could not be answered, so room for the next piece is made here.
    if (parser_->chunked() && !parser_->is_done()) body.reserve(body.size() + buffer_.size() + kReadBytes);
    if (!parser_->is_done()) return read();

    request_.body = std::move(body);
    deadline_.reset();
    Reply reply = [this, executor = socket_.get_executor()](Response response) {
      asio::dispatch(executor, [this, answer = std::move(response)]() mutable { respond(std::move(answer)); });
    };
    if (route_->quick_handler && !is_encoded()) return route_->quick_handler(std::move(request_), std::move(reply));
    site_.workers.post([this, reply] {
      try {
        handle_on_worker(reply);
      } catch (...) {
        reply(error_response(std::current_exception()));
      }
    });
  }

  bool is_encoded() const { return request_.header("Content-Encoding").value_or("identity") != "identity"; }

  void handle_on_worker(const Reply& reply) {
    if (is_encoded()) {
      request_.body = inflated(request_.body, *request_.header("Content-Encoding"), site_.options.max_body_bytes);
      count_body(request_.body.size());
    }
    route_->quick_handler ? route_->quick_handler(std::move(request_), reply) : reply(route_->handler(request_));
  }

  void respond(Response response) {
    response_ = std::move(response);
    if (response_.status == 500) log(LogLevel::kWarning, "a request failed: {}", response_.body);
    const bool keeps_alive = parser_->is_done() && parser_->keep_alive() && !is_surplus_ && !site_.is_stopping;
    head_ = head_of(response_, keeps_alive);
    std::vector<asio::const_buffer> buffers{asio::buffer(head_)};
    if (std::exchange(method_, "") != "HEAD") {
      buffers.emplace_back(asio::buffer(response_.body));
      for (const std::string_view part : response_.parts) buffers.emplace_back(asio::buffer(part));
    }
    std::string().swap(parser_->get().body());
    std::string().swap(request_.body);
    count_body(0);
    deadline_ = Clock::now() + site_.options.transfer_timeout;
    write(buffers, keeps_alive ? &Connection::await_next : &Connection::finish);
  }

  void write(const std::vector<asio::const_buffer>& buffers, void (Connection::*next)()) {
    asio::async_write(socket_, buffers, [this, next](ErrorCode error, size_t) {
      std::exchange(response_, {});
      error ? end() : (this->*next)();
    });
  }

  void await_next() {
    read_header(kIdleTimeout);
    if (site_.is_stopping) close_if_late(Clock::now());
  }

  /// Closing with bytes unread would reset the connection, and the client might never see the answer.
  void finish() {
    if (parser_->is_done()) return end();
    ErrorCode ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    deadline_ = Clock::now() + kGrace;
    buffer_.clear();
    discard();
  }

  void discard() {
    socket_.async_read_some(buffer_.prepare(kReadBytes),
                            [this](ErrorCode error, size_t) { error ? end() : discard(); });
  }

  Socket socket_;
  Site& site_;
  std::function<void()> forget_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  /// Absent while a handler has the request.
  std::optional<Clock::time_point> deadline_;
  bool awaits_header_ = false;
  bool is_surplus_ = false;
  size_t counted_bytes_ = 0;
  std::string method_;
  Request request_;
  const Route* route_ = nullptr;
  Response response_;
  std::string head_;
};

/// A thread and the connections that it alone touches.
class Loop {
 public:
  explicit Loop(Site& site) : site_(site) {
    sweep_regularly();
    thread_ = start_thread([this] { context_.run(); });
  }
  ~Loop() { context_.stop(); }

  Executor executor() { return context_.get_executor(); }

  /// From any thread.
  void adopt(Socket socket) {
    ++site_.connections;
    asio::post(context_, [this, taken = std::move(socket)]() mutable {
      const auto place = connections_.emplace(connections_.end(), std::move(taken), site_);
      place->start([this, place] {
        connections_.erase(place);
        --site_.connections;
        site_.connections.notify_all();
      });
    });
  }

  void sweep() {
    for (Connection& connection : connections_) connection.close_if_late(Clock::now());
  }

 private:
  void sweep_regularly() {
    timer_.expires_after(kSweepInterval);
    timer_.async_wait([this](ErrorCode) {
      sweep();
      sweep_regularly();
    });
  }

  Site& site_;
  asio::io_context context_{1};
  Timer timer_{context_.get_executor()};
  std::list<Connection> connections_;
  std::jthread thread_;
};

/// The usual soft limit of 1,024 files is below `max_connections`.
void allow_more_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

asio::ip::tcp::endpoint endpoint_of(const HttpOptions& options) {
  ErrorCode error;
  const auto address = asio::ip::make_address(options.address == "localhost" ? "127.0.0.1" : options.address, error);
  if (error) fail("cannot listen on '{}': give a numeric address, such as 127.0.0.1 or 0.0.0.0", options.address);
  return {address, static_cast<uint16_t>(options.port)};
}

}  // namespace

struct HttpServer::State {
  State(Router router, HttpOptions options) : site{std::move(router), std::move(options)} {
    for (int i = 0; i < std::max(site.options.io_threads, 1); ++i) loops.push_back(std::make_unique<Loop>(site));
    pause.emplace(loops[0]->executor());
    try {
      acceptor.emplace(loops[0]->executor(), endpoint_of(site.options));
    } catch (const boost::system::system_error& error) {
      const std::string place = fmt::format("cannot listen on port {} of {}", site.options.port, site.options.address);
      if (error.code() == asio::error::address_in_use) throw PortInUse(place + ": another program is using it");
      fail("{}: {}", place, error.code().message());
    }
    endpoint = acceptor->local_endpoint();
    asio::post(loops[0]->executor(), [this] { accept(); });
  }

  void accept() {
    if (!acceptor->is_open()) return has_stopped_accepting.set_value();
    Loop& loop = *loops[accepted++ % loops.size()];
    acceptor->async_accept(loop.executor(), [this, &loop](ErrorCode error, Socket socket) {
      if (!error) loop.adopt(std::move(socket));
      if (!error || !acceptor->is_open()) return accept();
      // Out of file descriptors, most likely. Trying again at once would only spin.
      pause->expires_after(20ms);
      pause->async_wait([this](ErrorCode) { accept(); });
    });
  }

  Site site;
  std::vector<std::unique_ptr<Loop>> loops;
  /// These belong to the first loop.
  std::optional<asio::basic_socket_acceptor<asio::ip::tcp, Executor>> acceptor;
  std::optional<Timer> pause;
  size_t accepted = 0;
  std::promise<void> has_stopped_accepting;
  asio::ip::tcp::endpoint endpoint;
};

HttpServer::HttpServer(Router router, HttpOptions options) {
  allow_more_files();
  state_ = std::make_unique<State>(std::move(router), std::move(options));
}

// NOLINTNEXTLINE(bugprone-exception-escape): draining throws only for want of memory, and cannot be left out.
HttpServer::~HttpServer() { drain(); }

int HttpServer::port() const { return state_->endpoint.port(); }

std::string HttpServer::url() const {
  const asio::ip::address address = state_->endpoint.address();
  return fmt::format("http://{}:{}", address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(), port());
}

void HttpServer::stop_listening() {
  if (state_->site.is_stopping.exchange(true)) return;
  asio::post(state_->loops[0]->executor(), [this] {
    ErrorCode ignored;
    std::ignore = state_->acceptor->close(ignored);
  });
  state_->has_stopped_accepting.get_future().wait();
  for (const auto& loop : state_->loops) asio::post(loop->executor(), [each = loop.get()] { each->sweep(); });
}

void HttpServer::drain() {
  stop_listening();
  std::atomic<size_t>& connections = state_->site.connections;
  for (size_t left = connections; left > 0; left = connections) connections.wait(left);
}

}  // namespace pliant::serve
