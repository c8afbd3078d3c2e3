#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/start_thread.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/server/task_models.h"
#include "cli/server_commands.h"
#include "interop/engine_settings.h"
#include "serve/grpc/server.h"
#include "serve/http/guard.h"
#include "serve/kserve/http_routes.h"
#include "serve/metrics/metrics.h"
#include "serve/stop_signals.h"
#include "tasks/json_text.h"

namespace pliant::cli {
namespace {

using namespace serve;
using std::chrono::microseconds;

constexpr double kMostSeconds = 1e6;

microseconds seconds(double count) { return microseconds(static_cast<int64_t>(count * 1e6)); }

size_t megabytes(const CommandLine& line, const std::string& option, int64_t fallback) {
  return static_cast<size_t>(line.integer(option, fallback, 1, 1 << 24)) << 20;
}

/// Absent for "off".
std::optional<int> port_of(const CommandLine& line, const std::string& option, int fallback) {
  if (line.text(option) == "off" && option != "--http-port") return std::nullopt;
  return static_cast<int>(line.integer(option, fallback, 0, 65535));
}

/// Not a flag's own value, which every user of the machine could read.
std::string token_of(const CommandLine& line) {
  const char* variable = std::getenv("PLIANT_TOKEN");
  if (!line.has("--token-file") && variable == nullptr) return "";
  std::string text = line.has("--token-file") ? read_text(line.text("--token-file")) : variable;
  std::erase(text, '\r');
  const std::string_view token = trimmed(text);
  if (token.empty() || !std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    fail("{} must hold one token, in ASCII and without blanks", line.text("--token-file", "PLIANT_TOKEN"));
  }
  return std::string(token);
}

ControlMode control_mode(const CommandLine& line) {
  const std::string mode = line.text("--model-control-mode", "none");
  if (line.has("--load-model") && mode != "explicit") fail("--load-model needs --model-control-mode explicit");
  if (mode == "none") return ControlMode::kNone;
  if (mode == "explicit") return ControlMode::kExplicit;
  if (mode == "poll") return ControlMode::kPoll;
  fail("--model-control-mode must be none, explicit or poll, not '{}'", mode);
}

ServingSettings serving_settings(const CommandLine& line) {
  ServingSettings settings{
      .engine = engine_options(line),
      .instances = static_cast<int>(line.integer("--instances", 1, 1, 1024)),
      .batching = {.max_rows = line.integer("--max-batch-size", 32, 1, 1 << 20),
                   .max_bytes = megabytes(line, "--max-request-memory", 4096),
                   .max_delay = seconds(line.number("--max-queue-delay", 0, 0, kMostSeconds) / 1000),
                   .max_queue = static_cast<size_t>(line.integer("--max-queue-size", 1024, 1, 1 << 20)),
                   .timeout = seconds(line.number("--queue-timeout", 30, 0.001, kMostSeconds))}};
  settings.engine.device = "auto";
  for (const std::string& list : line.all("--device")) {
    for (const std::string& device : interop::comma_list(list))
      settings.devices.push_back(engine_options(CommandLine({{"--device", {device}}})).device);
  }
  if (settings.devices == std::vector<std::string>{"auto"}) settings.devices.clear();
  return settings;
}

HttpOptions http_options(const CommandLine& line) {
  HttpOptions options{.address = line.text("--host", "127.0.0.1"),
                      .port = *port_of(line, "--http-port", 8000),
                      .token = token_of(line),
                      .allowed_hosts = line.all("--allow-host"),
                      .max_body_bytes = megabytes(line, "--max-body", 256),
                      .transfer_timeout = std::chrono::ceil<std::chrono::milliseconds>(
                          seconds(line.number("--transfer-timeout", 60, 0.001, kMostSeconds))),
                      .io_threads = std::clamp(static_cast<int>(usable_cores()) / 2, 1, 8)};
  options.max_buffered_bytes = std::max(options.max_buffered_bytes, 2 * options.max_body_bytes);
  return options;
}

std::unique_ptr<HttpServer> listen(Router router, const HttpOptions& options, std::string_view port_option) {
  try {
    return std::make_unique<HttpServer>(std::move(router), options);
  } catch (const PortInUse& error) {
    fail("{}; see {}", error.what(), port_option);
  }
}

std::unique_ptr<GrpcServer> start_grpc_server(const CommandLine& line, Service& service, HttpOptions options) {
  const std::optional<int> port = port_of(line, "--grpc-port", 8001);
  if (!port) return nullptr;
  options.port = *port;
  std::unique_ptr<GrpcServer> server = start_grpc(service, options);
  if (!server) {
    log(LogLevel::kWarning, "serving HTTP alone, since this pliant was built without gRPC: install it and build again");
  }
  return server;
}

std::unique_ptr<HttpServer> start_metrics_server(const CommandLine& line, const Service& service, HttpOptions options) {
  const std::optional<int> port = port_of(line, "--metrics-port", 8002);
  if (!port) return nullptr;
  options.port = *port;
  options.io_threads = options.workers = 1;
  Router router;
  add_metrics_route(router, service);
  return listen(std::move(router), options, "--metrics-port");
}

std::jthread poll_regularly(Service& service, microseconds interval) {
  return start_thread([&service, interval](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (!sleep.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) service.poll();
  });
}

void print_addresses(const CommandLine& line, const HttpServer& http, const GrpcServer* grpc,
                     const HttpServer* metrics) {
  if (line.has("--json")) {
    fmt::print("{{\"http\":{},\"grpc\":{},\"metrics\":{}}}\n", json_string(http.url()),
               grpc != nullptr ? json_string(grpc->address()) : "null",
               metrics != nullptr ? json_string(metrics->url() + "/metrics") : "null");
  } else {
    fmt::print("HTTP     {}\n", http.url());
    if (grpc != nullptr) fmt::print("gRPC     {}\n", grpc->address());
    if (metrics != nullptr) fmt::print("metrics  {}/metrics\n", metrics->url());
  }
  std::fflush(stdout);
}

}  // namespace

ExitStatus run_serve(const CommandLine& line) {
  if (!line.has("MODEL") && !line.has("--model-repository") && !names_task_models(line)) {
    fail("name a MODEL to serve, or a --model-repository; see 'pliant serve --help'");
  }
  const ControlMode mode = control_mode(line);
  const microseconds poll_interval = seconds(line.number("--repository-poll-secs", 15, 0.01, kMostSeconds));
  const HttpOptions options = http_options(line);
  const ServingSettings settings = serving_settings(line);
  Service service(line.all("MODEL"), line.all("--model-repository"), mode, settings);
  TaskRoutes tasks({.embedding_bytes = megabytes(line, "--embedding-memory", EmbeddingCache::kDefaultBytes >> 20),
                    .max_waiting = settings.batching.max_queue,
                    .max_wait = settings.batching.timeout},
                   service.health());

  Router router;
  add_kserve_routes(router, service);
  add_metrics_route(router, service);
  tasks.add_routes(router);
  add_openapi_route(router, "pliant serve");

  // Listening comes first, so that a port in use is told at once and a long load passes liveness checks.
  const std::unique_ptr<HttpServer> http = listen(std::move(router), options, "--http-port");
  const std::unique_ptr<GrpcServer> grpc = start_grpc_server(line, service, options);
  const std::unique_ptr<HttpServer> metrics = start_metrics_server(line, service, options);
  if (!is_loopback(options.address) && options.token.empty()) {
    log(LogLevel::kWarning, "anyone who can reach {} may use this server; --token-file restricts it", options.address);
  }
  tasks.start(open_task_models(line, settings.engine, settings.devices, service.health()));
  service.load_at_start(line.all("--load-model"));
  const std::jthread polling = mode == ControlMode::kPoll ? poll_regularly(service, poll_interval) : std::jthread();

  catch_stop_signals();
  service.set_ready();
  print_addresses(line, *http, grpc.get(), metrics.get());
  wait_for_stop_signal();
  service.begin_stopping();
  http->stop_listening();
  return service.health().is_live() ? kDone : kFailure;  // The servers drain as they go.
}

}  // namespace pliant::cli
