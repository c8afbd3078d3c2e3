#include <algorithm>
#include <numeric>

#include "backends/cuda/attention_choice.h"
#include "backends/cuda/attention_launch.h"
#include "backends/cuda/device/driver.h"
#include "backends/cuda/implementation.h"
#include "base/fail.h"
#include "shape/index_map.h"

namespace pliant::cuda {
namespace {

struct TensorMaps {
  std::array<CUtensorMap, 3> maps;
};

CUtensorMap encode(const AttentionTensorMap& layout, void* address) {
  constexpr std::array<cuuint32_t, 5> kEveryElement{1, 1, 1, 1, 1};
  CUtensorMap map;
  check(driver().encode_tiled_tensor_map(
            &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, layout.sizes.size(), address, layout.sizes.data(),
            layout.stride_bytes.data(), layout.box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an operand of attention to the copy engine");
  return map;
}

View output_view(const Plan& plan, const Step& step) {
  const Expr& place = step.stores.front().place;
  const std::optional<Affine> position = as_affine(plan.position(place), step.shape.size());
  if (!position) fail_internal("the output of attention is not a strided view");
  return {place->buffer, position->base, step.shape, position->strides};
}

class AttentionStep final : public StepKernel {
 public:
  AttentionStep(const StepContext& context, const Attention& attention)
      : context_(context), attention_(attention), out_(output_view(context.plan, context.step)) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const AttentionTarget target{context_.target.sm, context_.target.multiprocessors,
                                 static_cast<int>(context_.target.shared_bytes)};
    const AttentionProblem problem = simplify(problem_at(binding));
    const AttentionVariant variant = choose_attention_variant(problem, target);
    const AttentionLaunch launch = plan_attention_launch(problem, variant, target);

    const std::array inputs{context_.pointer_to(attention_.q, binding), context_.pointer_to(attention_.k, binding),
                            context_.pointer_to(attention_.v, binding)};
    const Pointer bias = attention_.bias ? context_.pointer_to(*attention_.bias, binding) : Pointer{};
    const Pointer out = context_.pointer_to(out_, binding);
    const Pointer tables = position_tables(variant);
    const Pointer partials = launch.merge_blocks > 0 ? Pointer::workspace() : Pointer{};
    const Parameter arguments = Parameter::late([=, sizes = launch.arguments](const Addresses& at) {
      attention::Arguments result = sizes;
      result.q.data = at(inputs[0]);
      result.k.data = at(inputs[1]);
      result.v.data = at(inputs[2]);
      result.bias.data = at(bias);
      result.out.data = at(out);
      result.tables = at(tables);
      result.partials = reinterpret_cast<float*>(at(partials));
      return result;
    });

    KernelLaunch kernel;
    kernel.name = variant.entry();
    kernel.source = variant.source();
    kernel.grid = {launch.grid[0], launch.grid[1], 1};
    kernel.threads = variant.threads();
    kernel.shared_bytes = variant.shared_bytes();
    kernel.parameters = {arguments};
    if (variant.kernel == AttentionKernel::kHopper) {
      kernel.parameters.push_back(Parameter::of(launch.schedule));
      kernel.parameters.push_back(Parameter::late([inputs, maps = launch.maps](const Addresses& at) {
        return TensorMaps{
            {encode(maps[0], at(inputs[0])), encode(maps[1], at(inputs[1])), encode(maps[2], at(inputs[2]))}};
      }));
    }
    StepLaunches result{{std::move(kernel)}, launch.partial_bytes};
    if (launch.merge_blocks > 0) {
      KernelLaunch merge;
      merge.name = "attention_merge";
      merge.source = variant.merge_source();
      merge.grid = {launch.merge_blocks, 1, 1};
      merge.threads = attention::kMergeThreads;
      merge.parameters = {arguments};
      result.launches.emplace_back(std::move(merge));
    }
    return result;
  }

 private:
  AttentionOperand operand(const View& view, const Binding& binding) const {
    const std::vector<int64_t> strides = binding.values(view.strides);
    const size_t batch_axes = strides.size() - 2;
    AttentionOperand result;
    result.type = context_.plan.buffer(view.buffer).type;
    std::copy_n(strides.begin(), batch_axes, result.batch_strides.begin());
    result.row_stride = strides[batch_axes];
    result.column_stride = strides[batch_axes + 1];
    result.alignment =
        static_cast<int>(std::gcd(binding.value(view.offset) * static_cast<int64_t>(size_of(result.type)), 16));
    return result;
  }

  AttentionProblem problem_at(const Binding& binding) const {
    const size_t batch_axes = out_.shape.size() - 2;
    const Dim queries = out_.shape[batch_axes];
    const Dim keys = attention_.k.shape[batch_axes];
    AttentionProblem problem;
    for (size_t axis = 0; axis < batch_axes; ++axis) {
      problem.batch.at(axis) = binding.value(out_.shape[axis]);
      if (!out_.shape[axis].is_constant()) problem.varying_batches *= problem.batch[axis];
    }
    problem.queries = binding.value(queries);
    problem.keys = binding.value(keys);
    problem.queries_vary = !queries.is_constant();
    problem.keys_vary = !keys.is_constant();
    problem.head_size = static_cast<int>(binding.value(attention_.q.shape.back()));
    problem.value_size = static_cast<int>(binding.value(attention_.v.shape.back()));
    problem.scale = attention_.scale;
    problem.q = operand(attention_.q, binding);
    problem.k = operand(attention_.k, binding);
    problem.v = operand(attention_.v, binding);
    problem.out = operand(out_, binding);
    if (attention_.bias) problem.bias = operand(*attention_.bias, binding);
    if (attention_.positions) {
      problem.grid_height = static_cast<int>(attention_.positions->height);
      problem.grid_width = static_cast<int>(attention_.positions->width);
    }
    return problem;
  }

  Pointer position_tables(const AttentionVariant& variant) const {
    if (!attention_.positions) return {};
    const RelativePositions positions = *attention_.positions;
    const std::string key = fmt::format("positions {} and {} over {} for {}", positions.rows, positions.columns,
                                        attention_.scale, variant.entry());
    return context_.constants.packed(key, [&plan = context_.plan, positions, variant, scale = attention_.scale] {
      return pack_position_tables(variant, scale, plan.buffer(positions.rows).data,
                                  plan.buffer(positions.columns).data);
    });
  }

  StepContext context_;
  const Attention& attention_;
  View out_;
};

std::unique_ptr<StepKernel> choose(const StepContext& context) {
  const auto* attention = std::get_if<Attention>(&context.step.primitive);
  return attention != nullptr ? std::make_unique<AttentionStep>(context, *attention) : nullptr;
}

}  // namespace

std::vector<Implementation> attention_implementations() { return {{"attention", choose}}; }

}  // namespace pliant::cuda
