#include "interop/triton/instance.h"

#include <algorithm>
#include <chrono>

#include "api/precision.h"
#include "base/fail.h"

namespace pliant::triton {

struct Instance::Call {
  TritonRequest* request = nullptr;
  Tensors inputs;
  /// 1 for a model with no batches.
  int64_t rows = 1;
  Tensors outputs;
  Failure failure;
};

namespace {

uint64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Shape with_rows(Shape shape, int64_t rows) {
  shape.at(0) = rows;
  return shape;
}

bool have_like_rows(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && with_rows(x.second.shape(), 0) == with_rows(y.second.shape(), 0);
  });
}

Tensors joined(const std::vector<const Tensors*>& parts, int64_t rows) {
  Tensors whole;
  for (const auto& [name, first] : *parts.front()) {
    const Tensor& tensor = whole[name] = Tensor(first.type(), with_rows(first.shape(), rows));
    char* next = static_cast<char*>(tensor.data());
    for (const Tensors* part : parts)
      next = std::copy_n(static_cast<const char*>(part->at(name).data()), part->at(name).bytes(), next);
  }
  return whole;
}

/// They share the memory of `whole`.
Tensors rows_of(const Tensors& whole, int64_t first, int64_t count) {
  Tensors part;
  for (const auto& [name, tensor] : whole) {
    if (tensor.shape().at(0) < first + count) fail_internal("'{}' has fewer rows than the inputs", name);
    const size_t skipped = element_count(with_rows(tensor.shape(), first)) * size_of(tensor.type());
    part[name] = Tensor(tensor.type(), with_rows(tensor.shape(), count), static_cast<char*>(tensor.data()) + skipped,
                        std::make_shared<Tensor>(tensor));
  }
  return part;
}

Engine announced_engine(TritonInstance* instance, LoadedModel& model) {
  Engine engine = model.engine_for(instance);
  const std::string line = fmt::format("{} runs on {} in {}", ask(TRITONBACKEND_ModelInstanceName, instance),
                                       engine.device(), precision_name(engine.precision()));
  log_to_server(Severity::kInfo, line.c_str());
  return engine;
}

}  // namespace

Instance::Instance(TritonInstance* handle, LoadedModel& model)
    : handle_(handle), model_(model), context_(announced_engine(handle, model)) {}

void Instance::execute(std::span<TritonRequest*> requests) {
  start_ns_ = now_ns();
  std::vector<Call> calls(requests.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    Call& call = calls[i];
    call.request = requests[i];
    call.failure = guarded([&] {
      call.inputs = transfer_.read_inputs(call.request);
      model_.restore_scalars(call.inputs);
      if (model_.has_batches() && !call.inputs.empty()) call.rows = call.inputs.begin()->second.shape().at(0);
    });
  }
  for (const Batch& batch : batches_of(calls)) run(batch);
}

std::vector<Instance::Batch> Instance::batches_of(std::vector<Call>& calls) const {
  std::vector<Batch> batches;
  for (Call& call : calls) {
    const auto mates = std::ranges::find_if(batches, [&](const Batch& batch) {
      return model_.joins_requests() && !call.failure && !batch[0]->failure &&
             have_like_rows(batch[0]->inputs, call.inputs);
    });
    (mates != batches.end() ? *mates : batches.emplace_back()).push_back(&call);
  }
  return batches;
}

void Instance::run(std::span<Call* const> batch) noexcept {
  if (batch[0]->failure) return answer(*batch[0], 0, 0);
  int64_t rows = 0;
  for (const Call* call : batch) rows += call->rows;

  const uint64_t compute_start = now_ns();
  Failure failure = guarded([&] {
    if (batch.size() == 1) return void(batch[0]->outputs = context_.run(batch[0]->inputs));
    std::vector<const Tensors*> parts;
    for (const Call* call : batch) parts.push_back(&call->inputs);
    const Tensors outputs = context_.run(joined(parts, rows));
    int64_t first = 0;
    for (Call* call : batch) {
      call->outputs = rows_of(outputs, first, call->rows);
      first += call->rows;
    }
  });
  const uint64_t compute_end = now_ns();

  if (failure && batch.size() > 1) {  // to find whose fault it is, and to word it in that request's own shapes
    for (size_t i = 0; i < batch.size(); ++i) run(batch.subspan(i, 1));
    return;
  }
  if (!failure) {
    log_if_failed(TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, rows, start_ns_, compute_start, compute_end,
                                                                   compute_end));
  }
  batch[0]->failure = std::move(failure);
  for (Call* call : batch) answer(*call, compute_start, compute_end);
}

void Instance::answer(Call& call, uint64_t compute_start, uint64_t compute_end) noexcept {
  TritonResponse* response = nullptr;
  log_if_failed(TRITONBACKEND_ResponseNew(&response, call.request));
  if (response != nullptr && !call.failure)
    call.failure = guarded([&] { transfer_.write_outputs(call.request, call.outputs, response); });
  // Before the response, so that a client which has it finds it counted.
  log_if_failed(TRITONBACKEND_ModelInstanceReportStatistics(handle_, call.request, response != nullptr && !call.failure,
                                                            start_ns_, compute_start, compute_end, now_ns()));
  if (response != nullptr) log_if_failed(TRITONBACKEND_ResponseSend(response, kFinalResponse, call.failure.get()));
  log_if_failed(TRITONBACKEND_RequestRelease(call.request, kReleaseAll));
}

}  // namespace pliant::triton
