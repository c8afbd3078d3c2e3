#include <omp.h>

#include <algorithm>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/products/conv.h"
#include "backends/cpu/products/epilogue.h"
#include "backends/cpu/threads.h"
#include "base/fail.h"
#include "base/log.h"

namespace pliant::cpu {
namespace {

using Descriptor = dnnl::memory::desc;
using Format = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;

/// Runs `work` with oneDNN set to `threads` threads, and turns its errors into ours.
template <typename Work>
auto with_onednn(int threads, const Work& work) {
  require_threads(threads);
  struct Restorer {
    int before = omp_get_max_threads();
    ~Restorer() { omp_set_num_threads(before); }
  } restorer;
  omp_set_num_threads(threads);
  try {
    return work();
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) fail_device("out of host memory in one of oneDNN's convolutions");
    fail_device("oneDNN failed in a convolution: {}", error.what());
  }
}

/// oneDNN lists the channels second, wherever they lie.
Shape channels_second(Shape sizes) {
  std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  return sizes;
}

Descriptor describe_pictures(const Shape& shape) {
  return {channels_second(shape), kFloat, shape.size() == 4 ? Format::nhwc : Format::ndhwc};
}

Descriptor describe_weights(const Conv& conv, Sizes& sizes) {
  Shape shape = channels_second(sizes.values(conv.weights.shape));
  Shape strides = channels_second(sizes.values(conv.weights.strides));
  shape[0] /= conv.groups;
  strides.insert(strides.begin(), shape[0] * strides[0]);
  shape.insert(shape.begin(), conv.groups);
  // An axis of one element may have any stride in a view, but oneDNN reads meaning into it.
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    span = std::max(span, shape[axis] == 1 ? 1 : shape[axis] * strides[axis]);
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] = shape[axis] == 1 ? span : strides[axis];
  return {shape, kFloat, strides};
}

/// A step's constant weights in each layout that some shape has asked for.
class ReorderedWeights {
 public:
  dnnl::memory get(dnnl::memory plain, const Descriptor& wanted) {
    const std::scoped_lock lock(mutex_);
    for (const dnnl::memory& weights : layouts_) {
      if (weights.get_desc() == wanted) return weights;
    }
    dnnl::memory weights(wanted, plain.get_engine());
    dnnl::stream stream(plain.get_engine());
    dnnl::reorder(plain, weights).execute(stream, plain, weights);
    stream.wait();
    return layouts_.emplace_back(weights);
  }

 private:
  std::mutex mutex_;
  std::vector<dnnl::memory> layouts_;
};

const dnnl::engine& cpu_engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

dnnl::convolution_forward::primitive_desc choose_convolution(const Conv& conv, const Shape& output,
                                                             const Descriptor& weights, Sizes& sizes) {
  Shape gaps = conv.dilations;
  for (int64_t& gap : gaps) --gap;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return {cpu_engine(),
          dnnl::prop_kind::forward_inference,
          dnnl::algorithm::convolution_direct,
          describe_pictures(sizes.values(conv.input.shape)),
          Descriptor(weights.get_dims(), kFloat, Format::any),
          describe_pictures(output),
          conv.strides,
          gaps,
          sizes.values(conv.pads_before),
          sizes.values(conv.pads_after),
          attributes};
}

/// oneDNN leaves the plain result in scratch memory, and the epilogue takes it from there.
class OneDnnConv final : public Kernel {
 public:
  OneDnnConv(const Plan& plan, const Conv& conv, const Layout& epilogue, Sizes& sizes, ReorderedWeights& reordered)
      : input_(conv.input.buffer),
        weights_buffer_(conv.weights.buffer),
        weights_offset_(sizes.value(conv.weights.offset)),
        plain_weights_(describe_weights(conv, sizes)),
        choice_(choose_convolution(conv, epilogue.shape, plain_weights_, sizes)),
        convolution_(choice_),
        columns_(epilogue.columns()),
        rows_(Partition::of(epilogue.rows(), divide_up(16384, columns_))),
        epilogue_(epilogue, columns_, local_) {
    log(LogLevel::kDebug, "oneDNN runs a convolution with {}", choice_.impl_info_str());
    results_ = reserve(choice_.dst_desc());
    scratchpad_ = reserve(choice_.scratchpad_desc());
    if (const Buffer& buffer = plan.buffer(weights_buffer_);
        buffer.role == BufferRole::kConstant && conv.weights.offset.is_constant()) {
      weights_ =
          reordered.get({plain_weights_, cpu_engine(), static_cast<float*>(buffer.data.data()) + weights_offset_},
                        choice_.weights_desc());
      return;
    }
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::reorder::primitive_desc reorder(cpu_engine(), plain_weights_, cpu_engine(), choice_.weights_desc(),
                                                attributes);
    reorder_ = dnnl::reorder(reorder);
    reorder_scratchpad_ = reorder.scratchpad_desc();
    reorder_room_ = reserve(reorder_scratchpad_);
    weights_room_ = reserve(choice_.weights_desc());
  }

  bool starts_threads() const override { return true; }

  void run(const Frame& frame) const override {
    with_onednn(frame.threads, [&] { convolve(frame); });
    Team::gather(frame.threads, [&](Team& team) {
      Frame with_team = frame;
      with_team.team = &team;
      run_epilogue(with_team);
    });
  }

 private:
  void run_epilogue(const Frame& frame) const {
    parallel_for(frame, rows_.parts, [&](int64_t part, std::byte* scratch) {
      epilogue_.run({.rows = rows_.size(part),
                     .columns = columns_,
                     .first_row = rows_.begin(part),
                     .results = place_in<float>(frame.shared, results_) + rows_.begin(part) * columns_,
                     .results_stride = columns_},
                    frame, scratch);
    });
  }

  size_t reserve(const Descriptor& descriptor) {
    return shared_.add<std::byte>(static_cast<int64_t>(descriptor.get_size()));
  }

  void convolve(const Frame& frame) const {
    const auto wrap = [](const Descriptor& descriptor, void* data) {
      return dnnl::memory(descriptor, cpu_engine(), data);
    };
    dnnl::stream stream(cpu_engine());
    const dnnl::memory weights = reorder_ ? wrap(choice_.weights_desc(), frame.shared + weights_room_) : weights_;
    if (reorder_) {
      reorder_.execute(stream, {{DNNL_ARG_FROM, wrap(plain_weights_, frame.floats(weights_buffer_) + weights_offset_)},
                                {DNNL_ARG_TO, weights},
                                {DNNL_ARG_SCRATCHPAD, wrap(reorder_scratchpad_, frame.shared + reorder_room_)}});
    }
    convolution_.execute(stream, {{DNNL_ARG_SRC, wrap(choice_.src_desc(), frame.floats(input_))},
                                  {DNNL_ARG_WEIGHTS, weights},
                                  {DNNL_ARG_DST, wrap(choice_.dst_desc(), frame.shared + results_)},
                                  {DNNL_ARG_SCRATCHPAD, wrap(choice_.scratchpad_desc(), frame.shared + scratchpad_)}});
    stream.wait();
  }

  BufferId input_;
  BufferId weights_buffer_;
  int64_t weights_offset_;
  Descriptor plain_weights_;
  dnnl::convolution_forward::primitive_desc choice_;
  dnnl::primitive convolution_;
  int64_t columns_;
  Partition rows_;
  Epilogue epilogue_;
  size_t results_ = 0;
  size_t scratchpad_ = 0;
  /// Either the weights are constant, or each run reorders them.
  dnnl::memory weights_;
  dnnl::primitive reorder_;
  Descriptor reorder_scratchpad_;
  size_t reorder_room_ = 0;
  size_t weights_room_ = 0;
};

}  // namespace

KernelMaker prepare_onednn_conv(const StepContext& context, const Conv& conv) {
  context.weights.keep(conv.weights.buffer);
  return [&conv, reordered = std::make_shared<ReorderedWeights>(), program = make_program(context.plan, context.step),
          &plan = context.plan, &step = context.step, threads = context.machine.threads](Sizes& sizes) {
    return with_onednn(threads, [&] {
      return std::make_unique<OneDnnConv>(plan, conv, lay_out_epilogue(program, step.shape, sizes), sizes, *reordered);
    });
  };
}

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace pliant::cpu
