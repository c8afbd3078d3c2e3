#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "pliant/devices.h"
#include "runtime/binding.h"
#include "runtime/resampler.h"

// What a back end implements. Objects outlive those that they made: Backend, then Executable, then BoundPlan. An
// Executor may outlive the BoundPlans that it ran, and is destroyed before its Backend.
namespace pliant {

/// An Executable at one set of shapes, with its kernels chosen. Immutable, and shared between threads.
class BoundPlan {
 public:
  explicit BoundPlan(Binding binding) : binding_(std::move(binding)) {}
  virtual ~BoundPlan() = default;

  const Binding& binding() const { return binding_; }
  /// Launches in one run.
  virtual int kernel_count() const = 0;

 private:
  Binding binding_;
};

/// A plan with its weights in place, ready for any shape. Shared between threads.
class Executable {
 public:
  virtual ~Executable() = default;

  /// The plan that runs, after any rewriting of the back end's own. Bindings are made from this one.
  virtual const Plan& plan() const = 0;
  /// Must be quick: a new shape runs at once. Any size may be 0.
  virtual std::shared_ptr<const BoundPlan> bind(Binding binding) const = 0;
  virtual size_t weight_bytes() const = 0;
  /// Times the ways to run each step, and stores the best for later bindings. Returns how many steps it timed.
  virtual int tune(Binding /*binding*/) const { return 0; }  // NOLINT(performance-unnecessary-value-param)
};

/// The addresses of a plan's inputs and outputs on the device, in the plan's order, aligned to their element size.
struct Arguments {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
};

/// One caller's stream, arena and scratch memory. Used by one thread at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  /// May return before the work is done.
  virtual void run(const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) = 0;
  /// Waits, and throws if a run failed, such as on an index out of range.
  virtual void synchronize() {}
  /// Copies from the host, in order with the runs. The host memory may be reused as soon as it returns.
  virtual void upload(void* device, const void* host, size_t bytes);
  /// Milliseconds taken by the runs that `work` starts. By default, on the host's clock.
  virtual double time(const std::function<void()>& work);
  /// Runs once and returns the milliseconds of each step of the Executable's plan.
  virtual std::vector<double> profile(const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) = 0;
};

/// One device. The defaults are those of a back end that works in host memory.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu", "cuda:0".
  virtual std::string name() const = 0;
  virtual std::vector<DeviceFact> facts() const = 0;

  virtual Location location() const { return {}; }
  virtual std::shared_ptr<void> allocate(size_t bytes);
  /// Host memory that the device reads fastest. It is slow to get and to free, so keep it.
  virtual std::shared_ptr<void> allocate_for_upload(size_t bytes) { return Backend::allocate(bytes); }
  /// Copies between any two of host and device memory, and waits for it.
  virtual void copy(void* to, const void* from, size_t bytes);

  virtual std::unique_ptr<Executable> compile(Plan plan) = 0;
  /// `stream` is the caller's, or null.
  virtual std::unique_ptr<Executor> make_executor(void* stream) = 0;
  virtual std::unique_ptr<Resampler> make_resampler(const PixelFormat& format);
};

struct BackendOptions {
  int device_index = 0;
  /// 0 takes as many as the process may use.
  int threads = 0;
};

/// Opens "reference", "cpu", "cuda", "cuda:N" or "auto". The cpu and cuda back ends are modules beside libpliant
/// (libpliant_cpu.so, libpliant_cuda.so), loaded on first use. Throws an Error that says what is missing.
std::shared_ptr<Backend> open_backend(const std::string& device, int threads = 0);

}  // namespace pliant

/// The entry point of a back end's module. The caller owns the result. Throws pliant::Error.
extern "C" pliant::Backend* pliant_open_backend(const pliant::BackendOptions& options);
