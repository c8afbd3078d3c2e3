#include "serve/grpc/server.h"

#include <grpc/support/log.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <list>

#include "base/fail.h"
#include "base/log.h"
#include "serve/grpc/inference_messages.h"
#include "serve/grpc/methods.h"
#include "serve/http/guard.h"

namespace pliant::serve {
namespace {

constexpr std::string_view kService = "/inference.GRPCInferenceService/";
/// Clients refuse more than 8 KB of trailers, and a byte of the message may take three there.
constexpr size_t kMostMessageBytes = 2500;
/// A stream is not read further while this many of its requests are unanswered.
constexpr size_t kMostInStream = 256;
/// For answers that are on their way when the server stops.
constexpr std::chrono::seconds kGrace{2};

grpc::Status status_of(const std::exception_ptr& error) {
  const Failure failure = failure_of(error);
  if (failure.status == 500) log(LogLevel::kWarning, "a request failed: {}", failure.message);
  const std::string message = valid_utf8(valid_utf8(failure.message).substr(0, kMostMessageBytes));
  switch (failure.status) {
    case 400: return {grpc::INVALID_ARGUMENT, message};
    case 401: return {grpc::UNAUTHENTICATED, message};
    case 403: return {grpc::PERMISSION_DENIED, message};
    case 404: return {grpc::NOT_FOUND, message};
    case 501: return {grpc::UNIMPLEMENTED, message};
    case 503: return {grpc::UNAVAILABLE, message};
    default: return {grpc::INTERNAL, message};
  }
}

grpc::ByteBuffer buffer_of(const Pieces& message) {
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  for (const std::string_view piece : message.pieces) {
    if (piece.empty()) continue;
    slices.emplace_back(
        const_cast<char*>(piece.data()), piece.size(), [](void* owner) { delete static_cast<Owner*>(owner); },
        new Owner(message.owner));
  }
  return {slices.data(), slices.size()};
}

/// What the calls share.
struct Site {
  Service& service;
  HttpOptions options;
  std::atomic<bool> is_stopping = false;
  /// Requests that have been read and have no answer yet.
  std::atomic<size_t> unanswered = 0;
  /// Of the requests whose tensors are still held. They may outlive the server by a moment.
  std::shared_ptr<std::atomic<size_t>> buffered_bytes = std::make_shared<std::atomic<size_t>>(0);
  WorkerPool workers{options.workers, options.max_waiting};
};

/// One call. A unary call is a stream that is read once, and whose error is its status. A stream's requests run side by
/// side, and are answered in their order.
class Call final : public grpc::ServerGenericBidiReactor {
 public:
  Call(Site& site, const grpc::GenericCallbackServerContext& context) : site_(site), method_(context.method()) {
    if (method_.starts_with(kService)) method_.erase(0, kService.size());
    try {
      const auto given = context.client_metadata().find("authorization");
      const grpc::string_ref text = given != context.client_metadata().end() ? given->second : "";
      if (!is_health_check()) check_token({text.data(), text.size()}, site.options.token);
    } catch (...) {
      wants_more_ = false;
      status_ = status_of(std::current_exception());
    }
    advance(std::unique_lock(mutex_));
  }

  void OnReadDone(bool has_message) override {
    if (has_message) take_request();
    std::unique_lock lock(mutex_);
    is_reading_ = false;
    if (!has_message && !is_stream()) status_ = {grpc::INVALID_ARGUMENT, "the call has no request"};
    if (!has_message || !is_stream()) wants_more_ = false;
    advance(std::move(lock));
  }

  void OnWriteDone(bool is_sent) override {
    std::unique_lock lock(mutex_);
    is_writing_ = false;
    answers_.pop_front();
    if (!is_sent) {
      wants_more_ = false;
      status_ = grpc::Status::CANCELLED;
    }
    advance(std::move(lock));
  }

  void OnDone() override { delete this; }

 private:
  /// Absent until the request is answered.
  using Slot = std::optional<grpc::ByteBuffer>;

  bool is_stream() const { return method_ == "ModelStreamInfer"; }
  bool is_health_check() const { return method_ == "ServerLive" || method_ == "ServerReady"; }

  /// In one piece, and counted for as long as they are held.
  std::shared_ptr<const grpc::Slice> take_bytes() {
    grpc::Slice slice;
    if (!request_.TrySingleSlice(&slice).ok() && !request_.DumpToSingleSlice(&slice).ok()) {
      fail("the request cannot be unpacked");
    }
    request_.Clear();
    const size_t total = *site_.buffered_bytes += slice.size();
    std::shared_ptr<const grpc::Slice> counted(new grpc::Slice(slice),
                                               [count = site_.buffered_bytes](grpc::Slice* held) {
                                                 *count -= held->size();
                                                 delete held;
                                               });
    if (total > site_.options.max_buffered_bytes && slice.size() > kSmallRequestBytes) {
      fail_with(503, "the server is busy: it holds {} bytes of requests", site_.options.max_buffered_bytes);
    }
    return counted;
  }

  void take_request() {
    std::unique_lock lock(mutex_);
    Slot& slot = answers_.emplace_back();
    lock.unlock();
    ++site_.unanswered;
    std::string id;
    try {
      if (site_.is_stopping) fail_with(503, "the server is stopping");
      const std::shared_ptr<const grpc::Slice> slice = take_bytes();
      const std::string_view message(reinterpret_cast<const char*>(slice->begin()), slice->size());
      if (is_stream() || method_ == "ModelInfer") {
        Inference request = read_infer_request(message, slice, id);
        return site_.service.infer(std::move(request),
                                   [this, &slot, id](Answer answer, const std::exception_ptr& error) {
                                     settle(slot, id, [&] {
                                       if (error) std::rethrow_exception(error);
                                       return write_infer_response(std::move(answer), id, is_stream());
                                     });
                                   });
      }
      const auto answer = [this, &slot, slice, message] {
        settle(slot, "", [&] { return pieces_of(call_method(site_.service, method_, message)); });
      };
      method_.starts_with("Repository") ? site_.workers.post(answer) : answer();
    } catch (...) {
      settle(slot, id, []() -> Pieces { throw; });
    }
  }

  /// With what `answer` returns or throws. The call may be gone afterwards.
  void settle(Slot& slot, const std::string& id, const std::function<Pieces()>& answer) {
    grpc::Status status;
    Pieces message;
    try {
      message = answer();
    } catch (...) {
      status = status_of(std::current_exception());
      if (is_stream()) message = write_stream_error(status.error_message(), id);
    }
    --site_.unanswered;
    site_.unanswered.notify_all();
    std::unique_lock lock(mutex_);
    if (!is_stream()) status_ = status;
    slot = buffer_of(message);
    advance(std::move(lock));
  }

  /// Starts whatever can start. It does so unlocked, because the call may end inside gRPC's functions.
  void advance(std::unique_lock<std::mutex> lock) {
    while (!status_.ok() && !is_writing_ && !answers_.empty() && answers_.front()) answers_.pop_front();
    const grpc::ByteBuffer* next = !is_writing_ && !answers_.empty() && answers_.front() ? &*answers_.front() : nullptr;
    const bool reads = wants_more_ && !is_reading_ && answers_.size() < kMostInStream;
    is_writing_ = is_writing_ || next != nullptr;
    is_reading_ = is_reading_ || reads;
    const bool finishes = !is_reading_ && answers_.empty();
    const grpc::Status status = status_;
    lock.unlock();
    if (next != nullptr) StartWrite(next);
    if (reads) StartRead(&request_);
    if (finishes) Finish(status);
  }

  Site& site_;
  std::string method_;
  grpc::ByteBuffer request_;
  std::mutex mutex_;
  std::list<Slot> answers_;
  grpc::Status status_;
  bool wants_more_ = true;
  bool is_reading_ = false;
  bool is_writing_ = false;
};

class RunningServer final : public GrpcServer, grpc::CallbackGenericService {
 public:
  RunningServer(Service& service, const HttpOptions& options) : site_{service, options} {
    gpr_set_log_function([](gpr_log_func_args* entry) { log(LogLevel::kInfo, "gRPC: {}", entry->message); });
    host_ = options.address == "localhost" ? "127.0.0.1" : options.address;
    if (host_.find(':') != std::string::npos) host_ = "[" + host_ + "]";
    grpc::ServerBuilder builder;
    builder.AddListeningPort(fmt::format("{}:{}", host_, options.port), grpc::InsecureServerCredentials(), &port_);
    // By default a second server would share the port without a word.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(static_cast<int>(std::min<size_t>(options.max_body_bytes, INT32_MAX)));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(options.max_buffered_bytes));
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_ || port_ == 0) {
      fail("cannot listen for gRPC on port {} of {}: another program may be using it; see --grpc-port", options.port,
           options.address);
    }
  }

  ~RunningServer() override {
    site_.is_stopping = true;
    for (size_t left = site_.unanswered; left > 0; left = site_.unanswered) site_.unanswered.wait(left);
    server_->Shutdown(std::chrono::system_clock::now() + kGrace);
  }

  std::string address() const override { return fmt::format("{}:{}", host_, port_); }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    return new Call(site_, *context);
  }

  Site site_;
  std::string host_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<GrpcServer> start_grpc(Service& service, const HttpOptions& options) {
  return std::make_unique<RunningServer>(service, options);
}

}  // namespace pliant::serve
