#include "serve/models/endpoint.h"

#include <algorithm>

#include "api/precision.h"
#include "base/element.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "contract/graph_contract.h"
#include "interop/profile/range_fitter.h"
#include "ops/value.h"
#include "runtime/backend.h"

namespace pliant::serve {
namespace {

constexpr size_t kMostAdmissions = 1024;
/// An input without rows must be the same in all requests of a batch. Comparing more than this would slow the queue.
constexpr size_t kMostSharedBytes = 4096;

/// Only of the ports that have exactly one.
BatchAxes batch_axes_of(const std::vector<PortDescription>& ports) {
  BatchAxes axes;
  for (const PortDescription& port : ports) {
    if (std::ranges::count(port.axes, true, &AxisDescription::is_batch) != 1) continue;
    axes[port.name] = std::ranges::find(port.axes, true, &AxisDescription::is_batch) - port.axes.begin();
  }
  return axes;
}

template <typename T>
void append_counted(std::string& key, const std::vector<T>& items) {
  const size_t count = items.size();
  key.append(reinterpret_cast<const char*>(&count), sizeof count);
  if (count > 0) key.append(reinterpret_cast<const char*>(items.data()), count * sizeof(T));
}

bool is_refusal(const Error& error) {
  return error.kind() == ErrorKind::kRefused || error.kind() == ErrorKind::kBadInput;
}

size_t megabytes(size_t bytes) { return (bytes + (size_t{1} << 20) - 1) >> 20; }

HostAllocator batch_allocator(const std::vector<Placement>& placements) {
  for (const Placement& placement : placements) {
    if (!placement.engine.device().starts_with("cuda")) continue;
    return [gpu = open_backend(placement.engine.device())](size_t bytes) { return gpu->allocate_for_upload(bytes); };
  }
  return allocate_host;
}

}  // namespace

Endpoint::Endpoint(Contract contract, ModelConfig config, int64_t version, std::vector<Placement> placements,
                   const ServingSettings& settings, Health& health)
    : contract_(std::move(contract)),
      description_(contract_.describe()),
      version_(std::to_string(version)),
      placements_(std::move(placements)),
      health_(health),
      policy_(settings.batching),
      admitted_(kMostAdmissions) {
  choose_batching(config);
  config.instance_groups = instance_groups_of(placements_);
  ports_.emplace(std::move(config), description_, settings.batching.max_rows);
  warm_up();

  std::vector<Batcher::Instance> instances;
  for (const Placement& placement : placements_) {
    health.add_device(placement.engine.device());
    instances.insert(instances.end(), static_cast<size_t>(placement.instances),
                     [&health, engine = placement.engine](const Tensors& inputs) {
                       return health.watch([&] { return engine.run(inputs); });
                     });
  }
  batcher_.emplace(std::move(instances), policy_, input_axes_, output_axes_, batch_allocator(placements_));
}

void Endpoint::choose_batching(const ModelConfig& config) {
  if (!config.leaves_shapes_open()) policy_.max_rows = config.max_batch_size.value_or(0);
  if (const std::optional<DynamicBatching>& asked = config.dynamic_batching) {
    policy_.preferred_rows = asked->preferred_batch_size;
    if (asked->max_queue_delay.count() > 0) policy_.max_delay = asked->max_queue_delay;
    if (asked->max_queue_size > 0) policy_.max_queue = asked->max_queue_size;
    if (asked->timeout.count() > 0) policy_.timeout = asked->timeout;
  }
  const bool may_join = config.dynamic_batching || config.leaves_shapes_open();
  if (!may_join || policy_.max_rows < 2) return;
  output_axes_ = batch_axes_of(description_.outputs);
  if (output_axes_.size() == description_.outputs.size()) input_axes_ = batch_axes_of(description_.inputs);
  if (!input_axes_.empty()) {
    const std::shared_ptr<const Variant> variant = derive_rules(contract_.details().variants()).variant;
    proved_ = {variant, &variant->trace()};
  } else if (config.dynamic_batching) {
    log(LogLevel::kWarning, "{}: each request will run by itself, since pliant cannot prove that rows never mix",
        config.name);
  }
}

/// Compiling takes most of a first request's time, and serves all shapes. A version does it before it takes requests.
void Endpoint::warm_up() const {
  const interop::RangeFitter fitter(contract_.details().variants());
  const Signature& signature = fitter.signature();
  Point point = fitter.usual_box()[interop::kOpt];
  for (size_t input = 0; input < description_.inputs.size(); ++input) {
    const auto port = std::ranges::find(ports_->config().inputs, description_.inputs[input].name, &TensorConfig::name);
    const Shape& sizes = port->reshape ? *port->reshape : port->dims;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const std::optional<int> id = signature.symbol_at(input, axis + (ports_->has_batch_axis() ? 1 : 0));
      if (id && sizes[axis] > 0) point[static_cast<size_t>(*id)] = sizes[axis];
    }
  }
  const std::optional<Point> usual = fitter.fit(point);
  try {
    for (size_t i = 0; i < placements_.size() && usual; ++i)
      placements_[i].engine.prepare(signature.shapes_at(*usual), signature.values_at(*usual));
  } catch (const Error& error) {
    // The sizes were a guess, so their refusal is no fault of the model's.
    if (!is_refusal(error)) throw;
    log(LogLevel::kInfo, "{} will be compiled at its first request, since {}", name(), error.what());
  }
}

std::string Endpoint::summary() const {
  std::vector<std::string> parts;
  for (const auto& [engine, instances] : placements_) {
    parts.push_back(fmt::format("{}{} in {}", instances > 1 ? fmt::format("{} instances on ", instances) : "",
                                engine.device(), precision_name(engine.precision())));
  }
  parts.push_back(batching() != nullptr ? fmt::format("batches of up to {}", policy_.max_rows) : "no batching");
  return join(parts, ", ");
}

bool Endpoint::submit(const Inference& request, const Done& done, bool may_block) {
  Job job;
  try {
    ports_->check_names_and_types(request);
    Tensors inputs = ports_->model_inputs(request.inputs);
    std::string key;
    for (const auto& [name, tensor] : inputs) append_counted(key, tensor.shape());
    for (const auto& [name, values] : values_of(inputs)) append_counted(key, values);
    std::shared_ptr<const Admitted> admitted = admitted_.find(key);
    if (!admitted && !may_block) return false;
    if (!admitted) admitted = admitted_.insert(key, std::make_shared<const Admitted>(admit(request.inputs, inputs)));
    if (admitted->refusal) std::rethrow_exception(admitted->refusal);
    job = job_for(request, std::move(inputs), *admitted, done);
  } catch (...) {
    batcher_->count_refusal();
    throw;
  }
  batcher_->submit(std::move(job));
  return true;
}

Values Endpoint::values_of(const Tensors& inputs) const {
  Values values;
  for (const std::string& name : contract_.details().value_inputs()) {
    const Tensor& tensor = inputs.at(name);
    for (int64_t i = 0; i < tensor.count() && tensor.count() <= kMostTrackedElements; ++i)
      values[name].push_back(read_real(tensor.type(), tensor.data(), i));
  }
  return values;
}

Endpoint::Admitted Endpoint::admit(const Tensors& sent, const Tensors& inputs) const try {
  Shapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  const Values values = values_of(inputs);
  // The contract speaks first, since it can say why.
  const bool is_proved = contract_.details().admit(shapes, values).variant == proved_;
  ports_->check_shapes(sent);

  Admitted admitted;
  for (const Placement& placement : placements_) {
    const RunPlan plan = health_.watch([&] { return placement.engine.prepare(shapes, values); });
    size_t bytes = plan.arena_bytes;
    for (const auto& [name, tensor] : inputs) bytes += tensor.bytes();
    for (const PortDescription& output : description_.outputs) {
      const Shape& shape = plan.outputs.at(output.name);
      if (std::ranges::count(shape, -1) == 0) bytes += static_cast<size_t>(element_count(shape)) * size_of(output.type);
    }
    admitted.bytes = std::max(admitted.bytes, bytes);
  }
  if (admitted.bytes > policy_.max_bytes) {
    fail("this request needs {} MB of memory, and the server's limit is {} MB (--max-request-memory)",
         megabytes(admitted.bytes), megabytes(policy_.max_bytes));
  }
  if (!input_axes_.empty()) {
    admitted.rows = shapes.at(input_axes_.begin()->first)[input_axes_.begin()->second];
  } else if (ports_->has_batch_axis() && !shapes.empty()) {
    admitted.rows = shapes.begin()->second.at(0);
  }
  if (is_proved) admitted.join_key = join_key(inputs, admitted.rows);
  return admitted;
} catch (const Error& error) {
  if (!is_refusal(error)) throw;
  return {.refusal = std::current_exception()};
}

std::string Endpoint::join_key(const Tensors& inputs, int64_t rows) const {
  std::string key;
  for (const auto& [name, tensor] : inputs) {
    Shape shape = tensor.shape();
    const auto axis = input_axes_.find(name);
    // An input of one row may be broadcast over the rows of another.
    const bool fits =
        axis != input_axes_.end() ? std::exchange(shape[axis->second], 0) == rows : tensor.bytes() <= kMostSharedBytes;
    if (!fits || tensor.count() == 0) return "";
    append_counted(key, shape);
  }
  return key;
}

Job Endpoint::job_for(const Inference& request, Tensors inputs, const Admitted& admitted, const Done& done) const {
  Job job{.inputs = std::move(inputs), .key = admitted.join_key, .rows = admitted.rows, .bytes = admitted.bytes};
  for (const auto& [name, tensor] : job.inputs) {
    if (job.key.empty() || input_axes_.contains(name)) continue;
    job.key.append(static_cast<const char*>(tensor.data()), tensor.bytes());
  }
  if (const std::optional<DynamicBatching>& levels = ports_->config().dynamic_batching) {
    const bool has_level = request.priority > 0 && request.priority <= levels->priority_levels;
    job.priority = has_level ? request.priority : levels->default_priority_level;
  }
  if (request.timeout.count() > 0) job.timeout = request.timeout;
  // The batcher finishes its jobs before the other members go.
  job.done = [this, wanted = request.outputs, done](const Tensors& outputs, std::exception_ptr error) {
    Answer answer{name(), version_};
    try {
      if (!error) answer.outputs = ports_->client_outputs(outputs, wanted);
    } catch (...) {
      error = std::current_exception();
    }
    done(std::move(answer), error);
  };
  return job;
}

}  // namespace pliant::serve
