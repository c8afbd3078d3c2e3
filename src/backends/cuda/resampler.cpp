#include "backends/cuda/resampler.h"

#include <fmt/core.h>

#include <bit>

#include "backends/cuda/device/handles.h"
#include "backends/cuda/kernels/resample_arguments.cuh"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

using generated::kResampleThreads;
static_assert(generated::kPaddingByte == PixelFormat::kPadding);

KernelLaunch kernel_for(std::string_view function) {
  const std::string name = fmt::format("pliant_{}", function);
  return {.name = name,
          .source = fmt::format("#include \"resample.cuh\"\n\nextern \"C\" __global__ void {}(const __grid_constant__ "
                                "generated::ResampleArguments args) {{\n  generated::{}(args);\n}}\n",
                                name, function),
          .threads = kResampleThreads};
}

class CudaResampler final : public Resampler {
 public:
  CudaResampler(Device& device, const PixelFormat& wanted)
      : Resampler(wanted), device_(device), elements_(device.allocate(sizeof wanted.elements, "a picture")) {
    const std::array<KernelLaunch, 2> kernels = resample_kernels();
    functions_ = device.kernels().load(std::array{&kernels[0], &kernels[1]}, "");
    device.copy(elements_.get(), wanted.elements.data(), sizeof wanted.elements);
    const Device::Scope scope(device_);
    stream_ = make_stream(CU_STREAM_NON_BLOCKING);
  }

  ~CudaResampler() override {
    const Device::Scope scope(device_);
    driver().synchronize_stream(stream_.get());
    stream_.reset();
  }

  void start(const ResampleJob& job, void* canvas) override {
    const Device::Scope scope(device_);
    std::vector<int32_t> tables;
    for (const auto* part : {&job.across.first, &job.across.weights, &job.down.first, &job.down.weights}) {
      tables.insert(tables.end(), part->begin(), part->end());
    }
    const auto* across = upload(tables_, tables.data(), tables.size());
    const auto* down = across + job.across.first.size() + job.across.weights.size();
    const size_t elements_in_column = size_t{3} * job.height;
    generated::ResampleArguments arguments{
        .pixels = upload(pixels_, job.pixels, elements_in_column * job.width),
        .rows = reserve<uint16_t>(rows_, elements_in_column * job.across.size()),
        .canvas = canvas,
        .elements = static_cast<const unsigned*>(elements_.get()),
        .across = arguments_of(job.across, across),
        .down = arguments_of(job.down, down),
        .width = job.width,
        .height = job.height,
        .canvas_width = job.canvas_width,
        .canvas_height = job.canvas_height,
        .left = job.left,
        .top = job.top,
        .element_bytes = format().element_bytes,
        .transposed = job.transposed,
        .blue_first = format().blue_first,
        .channels_last = format().channels_last,
    };
    launch(functions_[0], job.across.size(), job.height, arguments);
    launch(functions_[1], job.canvas_width, job.canvas_height, arguments);
  }

  void finish() override {
    const Device::Scope scope(device_);
    check(driver().synchronize_stream(stream_.get()), "resize a picture");
  }

 private:
  /// Device memory that doubles when it is too small.
  struct Scratch {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  static generated::FilterArguments arguments_of(const AxisFilter& filter, const int32_t* table) {
    return {table,           table + filter.size(), filter.size(), filter.taps, filter.term_shift,
            filter.rounding, filter.shift,          filter.most};
  }

  template <typename T>
  T* reserve(Scratch& scratch, size_t count) {
    constexpr size_t kLeastBytes = size_t{1} << 20;
    if (scratch.bytes < count * sizeof(T)) {
      finish();  // an earlier picture may still need the old memory
      const size_t bytes = std::bit_ceil(std::max(count * sizeof(T), kLeastBytes));
      scratch = {};
      scratch = {device_.allocate(bytes, "a picture"), bytes};
    }
    return static_cast<T*>(scratch.memory.get());
  }

  /// The driver has read pageable memory by the time that it returns.
  template <typename T>
  const T* upload(Scratch& scratch, const T* values, size_t count) {
    T* place = reserve<T>(scratch, count);
    check(driver().copy_async(device_pointer(place), device_pointer(values), count * sizeof(T), stream_.get()),
          "copy a picture");
    return place;
  }

  void launch(CUfunction function, unsigned width, unsigned height, generated::ResampleArguments& arguments) {
    const unsigned blocks = divide_up(width, kResampleThreads);
    const CUlaunchConfig config{blocks, height, 1, kResampleThreads, 1, 1, 0, stream_.get(), nullptr, 0};
    void* parameter = &arguments;
    check(driver().launch_kernel(&config, function, &parameter, nullptr), "resize a picture");
  }

  Device& device_;
  std::shared_ptr<void> elements_;
  std::vector<CUfunction> functions_;
  Stream stream_;
  Scratch tables_;
  Scratch pixels_;
  Scratch rows_;
};

}  // namespace

std::array<KernelLaunch, 2> resample_kernels() { return {kernel_for("resample_across"), kernel_for("resample_down")}; }

std::unique_ptr<Resampler> make_cuda_resampler(Device& device, const PixelFormat& format) {
  return std::make_unique<CudaResampler>(device, format);
}

}  // namespace pliant::cuda
