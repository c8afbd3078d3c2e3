#include "backends/cuda/executor.h"

#include <algorithm>
#include <list>

#include "backends/cuda/device/arena.h"
#include "backends/cuda/launcher.h"
#include "backends/cuda/routines/choose.h"
#include "plan/faults.h"

namespace pliant::cuda {
namespace {

// The shapes whose graphs a context keeps.
constexpr size_t kMostGraphs = 64;
constexpr int kProfileRepeats = 16;
constexpr uintptr_t kKernelAlignment = 16;

/// As in kernels/scalar.cuh.
struct Faults {
  int64_t has_bad_index, index_site, index, size;
  int64_t non_finite_site;
};

/// A caller's tensor that is too little aligned for the kernels, and its stand-in.
struct Staged {
  void* callers;
  size_t offset;
  size_t bytes;
  BufferId buffer;
};

struct KnownShape {
  std::weak_ptr<const BoundPlan> bound;
  char* arena = nullptr;
  /// What the graph was last given.
  std::vector<char*> buffers;
  CapturedGraph graph;
};

/// The parts that must be destroyed inside a Device::Scope.
struct Resources {
  Resources(const Device& device, bool dependent_launch) : arena(device), launcher(dependent_launch) {}

  Arena arena;
  Launcher launcher;
  Stream own_stream;
  /// In host memory that the device can write.
  std::unique_ptr<Faults, Destroy<&Driver::free_host>> fault;
  /// The last used first.
  std::list<KnownShape> shapes;
};

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const Device& device, const Switches& switches, CUstream stream)
      : device_(device), stream_(stream), graphs_(switches.graphs), branches_(switches.branches) {
    const Device::Scope scope(device_);
    auto own = std::make_unique<Resources>(device, switches.dependent_launch && device.target().has_dependent_launch());
    if (stream_ == nullptr) {
      // It keeps its order with the default stream, where a caller with no stream of their own makes the inputs.
      own->own_stream = make_stream(CU_STREAM_DEFAULT);
      stream_ = own->own_stream.get();
    }
    void* fault = nullptr;
    check(driver().allocate_host(&fault, sizeof(Faults), CU_MEMHOSTALLOC_DEVICEMAP), "allocate host memory");
    own->fault.reset(new (fault) Faults{});
    own_ = std::move(own);
  }

  ~CudaExecutor() override {
    const Device::Scope scope(device_);
    driver().synchronize_stream(stream_);
    own_.reset();
  }

  void run(const std::shared_ptr<const BoundPlan>& any, const Arguments& arguments) override {
    const Device::Scope scope(device_);
    const auto& bound = static_cast<const CudaBoundPlan&>(*any);
    const Schedule& schedule = bound.schedule_for_run();
    const Addresses addresses = place(bound, schedule, arguments);
    copy_staged(bound.plan(), BufferRole::kInput);
    const bool suits_a_graph = graphs_ && !schedule.launches.empty() && !reports_while_running(bound.plan());
    KnownShape* known = suits_a_graph && !caller_is_capturing() ? meet(any) : nullptr;
    if (known == nullptr) {
      own_->launcher.start(schedule.launches, addresses, stream_);
    } else {
      replay(*known, bound, schedule, addresses);
    }
    copy_staged(bound.plan(), BufferRole::kOutput);
  }

  void synchronize() override {
    const Device::Scope scope(device_);
    check(driver().synchronize_stream(stream_), "finish the run");
    const Faults faults = std::exchange(*own_->fault, {});
    // An index that was made from NaN is not the cause.
    if (faults.non_finite_site != 0) fail_on_non_finite(faults.non_finite_site);
    if (faults.has_bad_index != 0) fail_on_index(faults.index_site, faults.index, faults.size);
  }

  void upload(void* device, const void* host, size_t bytes) override {
    if (bytes == 0) return;
    const Device::Scope scope(device_);
    check(driver().copy_async(device_pointer(device), device_pointer(host), bytes, stream_), "copy an input");
    check(driver().synchronize_stream(stream_), "copy an input");
  }

  double time(const std::function<void()>& work) override {
    const Device::Scope scope(device_);
    const Event start = record_event(stream_);
    work();
    const Event end = record_event(stream_);
    check(driver().synchronize_event(end.get()), "finish the run");
    float milliseconds = 0;
    check(driver().elapsed_time(&milliseconds, start.get(), end.get()), "read the time");
    return milliseconds;
  }

  // A step never reads what it writes, so it may be repeated. A graph of repeats hides the cost of a lone launch.
  std::vector<double> profile(const std::shared_ptr<const BoundPlan>& any, const Arguments& arguments) override {
    const Device::Scope scope(device_);
    const auto& bound = static_cast<const CudaBoundPlan&>(*any);
    const Schedule& schedule = bound.settled();
    const Addresses addresses = place(bound, schedule, arguments);
    copy_staged(bound.plan(), BufferRole::kInput);
    std::vector<double> times(schedule.uses_workspace.size());
    for (auto first = schedule.launches.begin(); first != schedule.launches.end();) {
      const auto last =
          std::find_if(first, schedule.launches.end(), [&](const auto& ready) { return ready.step != first->step; });
      own_->launcher.start({first, last}, addresses, stream_);
      const CapturedGraph graph = own_->launcher.capture(
          {first, last}, addresses, one_after_another(static_cast<size_t>(last - first) * kProfileRepeats));
      launch(graph);
      times[first->step] = time([&] { launch(graph); }) / kProfileRepeats;
      first = last;
    }
    copy_staged(bound.plan(), BufferRole::kOutput);
    synchronize();
    return times;
  }

 private:
  // The arena holds the temporaries, then the workspace, then any stand-ins.
  Addresses place(const CudaBoundPlan& bound, const Schedule& schedule, const Arguments& arguments) {
    const Plan& plan = bound.plan();
    const Binding& binding = bound.binding();
    const size_t workspace = aligned(binding.arena_bytes);
    size_t end = workspace + aligned(schedule.workspace_bytes);
    buffers_.assign(plan.buffers.size(), nullptr);
    staged_.clear();
    const auto take = [&](const std::vector<BufferId>& ids, const std::vector<void*>& given) {
      for (size_t i = 0; i < ids.size(); ++i) {
        const size_t bytes = binding.bytes[static_cast<size_t>(ids[i])];
        if (bytes == 0) continue;
        buffers_[static_cast<size_t>(ids[i])] = static_cast<char*>(given[i]);
        if (reinterpret_cast<uintptr_t>(given[i]) % kKernelAlignment == 0) continue;
        staged_.push_back({given[i], end, bytes, ids[i]});
        end += aligned(bytes);
      }
    };
    take(plan.inputs, arguments.inputs);
    take(plan.outputs, arguments.outputs);

    // The spare bytes give empty tensors an address, which a kernel may read after an index out of range.
    own_->arena.reserve(end + kArenaAlignment);
    char* arena = own_->arena.data();
    for (size_t id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id] == nullptr)
        buffers_[id] = arena + (plan.buffers[id].role == BufferRole::kTemporary ? binding.offsets[id] : 0);
    }
    for (const Staged& staged : staged_) buffers_[static_cast<size_t>(staged.buffer)] = arena + staged.offset;
    return {buffers_, schedule.constants, arena + workspace, reinterpret_cast<char*>(own_->fault.get())};
  }

  void copy_staged(const Plan& plan, BufferRole role) {
    for (const Staged& staged : staged_) {
      if (plan.buffer(staged.buffer).role != role) continue;
      CUdeviceptr to = device_pointer(own_->arena.data() + staged.offset), from = device_pointer(staged.callers);
      if (role == BufferRole::kOutput) std::swap(to, from);
      check(driver().copy_async(to, from, staged.bytes, stream_), "copy a tensor");
    }
  }

  bool caller_is_capturing() const {
    if (own_->own_stream) return false;
    CUstreamCaptureStatus status{};
    check(driver().is_capturing(stream_, &status), "use the caller's stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  // Null on a shape's first use: many shapes never come again, and a graph costs more to make than one run.
  KnownShape* meet(const std::shared_ptr<const BoundPlan>& bound) {
    std::list<KnownShape>& shapes = own_->shapes;
    const auto found = std::ranges::find_if(shapes, [&](const KnownShape& shape) {
      return !shape.bound.owner_before(bound) && !bound.owner_before(shape.bound);
    });
    if (found != shapes.end()) {
      shapes.splice(shapes.begin(), shapes, found);
      return &shapes.front();
    }
    shapes.remove_if([](const KnownShape& shape) { return shape.bound.expired(); });
    if (shapes.size() == kMostGraphs) shapes.pop_back();
    shapes.push_front({bound});
    return nullptr;
  }

  void replay(KnownShape& known, const CudaBoundPlan& bound, const Schedule& schedule, const Addresses& addresses) {
    if (known.arena != own_->arena.data()) {
      known.graph = own_->launcher.capture(
          schedule.launches, addresses,
          branches_ ? side_by_side(bound, schedule) : one_after_another(schedule.launches.size()));
      known.arena = own_->arena.data();
      known.buffers = buffers_;
    } else if (known.buffers != buffers_) {
      known.buffers.clear();  // in case it fails half way
      own_->launcher.redirect(known.graph, schedule.launches, addresses);
      known.buffers = buffers_;
    }
    launch(known.graph);
  }

  void launch(const CapturedGraph& graph) {
    check(driver().launch_graph(graph.instance.get(), stream_), "launch a graph");
  }

  const Device& device_;
  CUstream stream_;
  bool graphs_;
  bool branches_;
  std::unique_ptr<Resources> own_;
  std::vector<char*> buffers_;
  std::vector<Staged> staged_;
};

}  // namespace

std::unique_ptr<Executor> make_cuda_executor(const Device& device, const Switches& switches, CUstream stream) {
  return std::make_unique<CudaExecutor>(device, switches, stream);
}

}  // namespace pliant::cuda
