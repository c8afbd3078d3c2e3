#include <cudnn.h>

#include <algorithm>

#include "backends/cuda/device/shared_library.h"
#include "backends/cuda/device/versions.h"
#include "backends/cuda/library/choose.h"
#include "backends/cuda/library/libraries.h"
#include "backends/cuda/library/library_step.h"
#include "backends/cuda/narrow_types.h"
#include "backends/cuda/problem.h"
#include "base/fail.h"

// cuDNN's older interface compiles nothing at run time, so a new shape does not wait.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace pliant::cuda {
namespace {

// clang-format off
#define PLIANT_CUDNN_FUNCTIONS(X) \
  X(cudnnGetVersion) \
  X(cudnnGetErrorString) \
  X(cudnnCreate) \
  X(cudnnDestroy) \
  X(cudnnSetStream) \
  X(cudnnCreateTensorDescriptor) \
  X(cudnnDestroyTensorDescriptor) \
  X(cudnnSetTensorNdDescriptorEx) \
  X(cudnnCreateFilterDescriptor) \
  X(cudnnDestroyFilterDescriptor) \
  X(cudnnSetFilterNdDescriptor) \
  X(cudnnCreateConvolutionDescriptor) \
  X(cudnnDestroyConvolutionDescriptor) \
  X(cudnnSetConvolutionNdDescriptor) \
  X(cudnnSetConvolutionGroupCount) \
  X(cudnnSetConvolutionMathType) \
  X(cudnnCreateActivationDescriptor) \
  X(cudnnDestroyActivationDescriptor) \
  X(cudnnSetActivationDescriptor) \
  X(cudnnGetConvolutionForwardWorkspaceSize) \
  X(cudnnConvolutionForward) \
  X(cudnnConvolutionBiasActivationForward)
// clang-format on

struct Cudnn {
#define PLIANT_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PLIANT_CUDNN_FUNCTIONS(PLIANT_DECLARE)
#undef PLIANT_DECLARE

  Cudnn() {
    const SharedLibrary library("cuDNN 9", {"libcudnn.so.9"}, how_to_install("cudnn"));
#define PLIANT_FIND(name) library.find(name, #name);
    PLIANT_CUDNN_FUNCTIONS(PLIANT_FIND)
#undef PLIANT_FIND
  }

  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS) fail_device("cuDNN failed: {}", cudnnGetErrorString(status));
  }

  template <typename Object>
  std::shared_ptr<Object> make(cudnnStatus_t (*create)(Object**), cudnnStatus_t (*destroy)(Object*)) const {
    Object* object = nullptr;
    check(create(&object));
    return {object, destroy};
  }
};

const Cudnn& cudnn() {
  static const Cudnn library;
  return library;
}

cudnnHandle_t handle_of(Libraries& libraries) {
  const Cudnn& api = cudnn();
  if (libraries.cudnn == nullptr) libraries.cudnn = api.make(api.cudnnCreate, api.cudnnDestroy);
  auto* handle = static_cast<cudnnHandle_t>(libraries.cudnn.get());
  api.check(api.cudnnSetStream(handle, libraries.stream()));
  return handle;
}

/// output = relu(conv + residual + bias), or less. The padding is the same at both ends.
struct Convolution {
  ConvSizes sizes;
  int axes = 2;
  DType type = DType::kF32;
  Pointer input, weights, output, residual, bias, workspace;
  size_t workspace_bytes = 0;
  bool relu = false;

  cudnnDataType_t data_type() const {
    if (type == DType::kBF16) return CUDNN_DATA_BFLOAT16;
    return type == DType::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
  }
  const int* used(const ConvSizes::Spatial& spatial) const { return spatial.data() + 3 - axes; }

  std::vector<int> shape(int outer, int channels, const ConvSizes::Spatial& spatial) const {
    std::vector<int> all = {outer, channels};
    all.insert(all.end(), used(spatial), used(spatial) + axes);
    return all;
  }

  auto tensor(int images, int channels, const ConvSizes::Spatial& spatial) const {
    const Cudnn& api = cudnn();
    auto made = api.make(api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor);
    api.check(api.cudnnSetTensorNdDescriptorEx(made.get(), CUDNN_TENSOR_NHWC, data_type(), axes + 2,
                                               shape(images, channels, spatial).data()));
    return made;
  }

  auto filter() const {
    const Cudnn& api = cudnn();
    auto made = api.make(api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor);
    api.check(api.cudnnSetFilterNdDescriptor(
        made.get(), data_type(), CUDNN_TENSOR_NHWC, axes + 2,
        shape(sizes.output_channels, sizes.input_channels / sizes.groups, sizes.kernel).data()));
    return made;
  }

  auto operation() const {
    const Cudnn& api = cudnn();
    auto made = api.make(api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor);
    api.check(api.cudnnSetConvolutionNdDescriptor(made.get(), axes, used(sizes.pad_before), used(sizes.stride),
                                                  used(sizes.dilation), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    api.check(api.cudnnSetConvolutionGroupCount(made.get(), sizes.groups));
    // The default would let fp32 run as TF32.
    api.check(api.cudnnSetConvolutionMathType(made.get(), is_narrow(type) ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH));
    return made;
  }

  void operator()(Libraries& libraries, const Addresses& at) const {
    const Cudnn& api = cudnn();
    cudnnHandle_t handle = handle_of(libraries);
    const auto x = tensor(sizes.images, sizes.input_channels, sizes.input);
    const auto y = tensor(sizes.images, sizes.output_channels, sizes.output);
    const auto w = filter();
    const auto conv = operation();

    cudnnConvolutionFwdAlgo_t algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
    size_t needed = 0;
    if (api.cudnnGetConvolutionForwardWorkspaceSize(handle, x.get(), w.get(), conv.get(), y.get(), algorithm,
                                                    &needed) != CUDNN_STATUS_SUCCESS ||
        needed > workspace_bytes) {
      algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    }

    const float one = 1, zero = 0;
    if (!relu) {
      api.check(api.cudnnConvolutionForward(handle, &one, x.get(), at(input), w.get(), at(weights), conv.get(),
                                            algorithm, at(workspace), workspace_bytes, &zero, y.get(), at(output)));
      return;
    }
    const auto b = tensor(1, sizes.output_channels, {1, 1, 1});
    const auto activation = api.make(api.cudnnCreateActivationDescriptor, api.cudnnDestroyActivationDescriptor);
    api.check(api.cudnnSetActivationDescriptor(activation.get(), CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));
    const bool adds = residual.kind != Pointer::kNull;
    api.check(api.cudnnConvolutionBiasActivationForward(handle, &one, x.get(), at(input), w.get(), at(weights),
                                                        conv.get(), algorithm, at(workspace), workspace_bytes,
                                                        adds ? &one : &zero, y.get(), at(adds ? residual : output),
                                                        b.get(), at(bias), activation.get(), y.get(), at(output)));
  }
};

int64_t volume(int images, int channels, const ConvSizes::Spatial& spatial) {
  return int64_t{images} * channels * spatial[0] * spatial[1] * spatial[2];
}

// The input that the windows cover, padding included.
ConvSizes::Spatial covered(const ConvSizes& sizes) {
  ConvSizes::Spatial extent{};
  for (size_t k = 0; k < 3; ++k)
    extent[k] = (sizes.output[k] - 1) * sizes.stride[k] + (sizes.kernel[k] - 1) * sizes.dilation[k] + 1;
  return extent;
}

// Whether padding both ends like the first gives just the step's windows.
bool pads_evenly(const ConvSizes& sizes) {
  const ConvSizes::Spatial needed = covered(sizes);
  for (size_t k = 0; k < 3; ++k) {
    const int spare = sizes.input[k] + 2 * sizes.pad_before[k] - needed[k];
    const bool within_window = sizes.pad_before[k] <= (sizes.kernel[k] - 1) * sizes.dilation[k];
    if (sizes.pad_before[k] < 0 || !within_window || spare < 0 || spare >= sizes.stride[k]) return false;
  }
  return true;
}

class CudnnKernel final : public StepKernel {
 public:
  CudnnKernel(const StepContext& context, DType type)
      : context_(context), type_(type), plain_(match_plain_stores(context.plan, context.step)), stores_(context, type) {
    if (plain_ && context.plan.buffer(plain_->output).type != type) plain_.reset();
  }

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const auto& conv = std::get<Conv>(context_.step.primitive);
    Convolution call{ConvSizes(context_.step, binding), static_cast<int>(conv.strides.size()), type_};
    ConvSizes& sizes = call.sizes;
    const int64_t inputs = volume(sizes.images, sizes.input_channels, sizes.input);
    const int64_t padded_inputs = volume(sizes.images, sizes.input_channels, covered(sizes));
    const int64_t outputs = volume(sizes.images, sizes.output_channels, sizes.output);
    if (inputs == 0 || std::max({inputs, padded_inputs, outputs}) > kLargestAxis) return std::nullopt;
    const bool constant_weights = context_.plan.buffer(conv.weights.buffer).role == BufferRole::kConstant;
    if (!constant_weights && binding.value(conv.weights.offset) % 8 != 0) return std::nullopt;

    LibraryStep step(context_, binding);
    if (pads_evenly(sizes)) {
      call.input = step.operand(conv.input, type_);
    } else {
      generated::PadArguments padding{.count = padded_inputs, .channels = sizes.input_channels};
      std::ranges::copy(sizes.input, padding.input_size);
      std::ranges::copy(sizes.pad_before, padding.pad);
      sizes.input = covered(sizes);
      sizes.pad_before = {};
      std::ranges::copy(sizes.input, padding.output_size);
      call.input = step.padded(conv.input.buffer, type_, padding);
    }
    call.weights = constant_weights ? dense_weights(context_, binding, type_) : step.operand(conv.weights, type_);
    call.output = step.result(type_);
    call.workspace_bytes = workspace_bytes(sizes);
    call.workspace = step.scratch(call.workspace_bytes);

    call.relu = plain_ && plain_->activation == PlainStores::kRelu && plain_->bias >= 0 && type_ == DType::kF16 &&
                call.axes == 2 && sizes.groups == 1 && (sizes.input_channels | sizes.output_channels) % 8 == 0;
    if (call.relu) {
      call.bias = step.constant(plain_->bias, type_);
      if (plain_->residual >= 0) call.residual = context_.constants.buffer(plain_->residual);
    }
    step.add(LibraryCall{"cuDNN", call});
    if (!call.relu && !(plain_ && plain_->is_bare())) step.add(stores_.bind(binding, call.output));
    return step.finish();
  }

 private:
  // With channels that do not suit its kernels, cuDNN works on padded copies.
  size_t workspace_bytes(const ConvSizes& sizes) const {
    const auto padded = [](int channels) { return (channels + 7) / 8 * 8; };
    int64_t copies = int64_t{padded(sizes.output_channels)} * sizes.depth();
    if (!is_narrow(type_) || (sizes.input_channels | sizes.output_channels) % 8 != 0) {
      copies += volume(sizes.images, padded(sizes.input_channels), sizes.input) +
                volume(sizes.images, padded(sizes.output_channels), sizes.output);
    }
    return (size_t{16} << 20) + static_cast<size_t>(copies) * size_of(type_);
  }

  StepContext context_;
  DType type_;
  std::optional<PlainStores> plain_;
  MapGenerator stores_;
};

}  // namespace

std::string cudnn_version() {
  const size_t version = cudnn().cudnnGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::unique_ptr<StepKernel> choose_cudnn(const StepContext& context) {
  if (!std::holds_alternative<Conv>(context.step.primitive)) return nullptr;
  std::optional<DType> type = operand_type(context.plan, context.step);
  if (!type) return nullptr;
  // The result has the operands' type, and a temporary is wider than 16 bits for a reason.
  for (const BufferId id : buffers_written(context.step)) {
    const Buffer& buffer = context.plan.buffer(id);
    if (buffer.type != *type && buffer.role == BufferRole::kTemporary) type = DType::kF32;
  }
  return std::make_unique<CudnnKernel>(context, *type);
}

}  // namespace pliant::cuda
