#include "backends/cuda/library/library_step.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/narrow_types.h"
#include "base/rounding.h"
#include "shape/index_map.h"

namespace pliant::cuda {
namespace {

// Rounding less often than the plan says does no harm.
Expr without_rounding(Expr value) {
  while (value->op == Op::kNarrow && is_float(value->storage)) value = Expr(value->args[0]);
  return value;
}

bool is_zero(const Expr& value) { return value->op == Op::kConstant && value->constant.real == 0; }

bool is_plain_load(const Plan& plan, const Expr& value, Dim position) {
  return value->op == Op::kLoad && value->args.empty() && value->dim == Dim(1) && plan.position(value) == position;
}

void collect_terms(const Expr& sum, std::vector<Expr>& terms) {
  const Expr value = without_rounding(sum);
  if (value->op != Op::kAdd) return terms.push_back(value);
  for (const Expr& arg : value->args) collect_terms(arg, terms);
}

Dim dense_position(const Plan& plan, const Step& step) { return ravel(plan.dims->indices(step.shape), step.shape); }

}  // namespace

std::optional<DType> operand_type(const Plan& plan, const Step& step) {
  const std::vector<const View*> views = views_of(step.primitive);
  const Buffer &a = plan.buffer(views[0]->buffer), &b = plan.buffer(views[1]->buffer);
  if (a.type == DType::kF64 || b.type == DType::kF64) return std::nullopt;
  // An input has the type that the model declares. Anything else is wider than 16 bits for a reason.
  const auto sets_type = [](const Buffer& narrow, const Buffer& other) {
    const bool is_asked_for =
        narrow.type == DType::kF16 || narrow.role != BufferRole::kInput;  // not all GPUs have bf16
    return is_narrow(narrow.type) && is_asked_for &&
           (other.type == narrow.type || (other.type == DType::kF32 && other.role == BufferRole::kInput));
  };
  if (sets_type(a, b)) return a.type;
  return sets_type(b, a) ? b.type : DType::kF32;
}

bool stores_only(const Plan& plan, const Step& step, DType type) {
  return std::ranges::all_of(buffers_written(step), [&](BufferId id) { return plan.buffer(id).type == type; });
}

std::optional<PlainStores> match_plain_stores(const Plan& plan, const Step& step) {
  const Dim dense = dense_position(plan, step);
  if (step.stores.size() != 1 || !is_plain_load(plan, step.stores[0].place, dense)) return std::nullopt;
  PlainStores stores{.output = step.stores[0].place->buffer};
  const DType type = plan.buffer(stores.output).type;

  Expr value = without_rounding(step.stores[0].value);
  if (value->op == Op::kMax && (is_zero(value->args[0]) || is_zero(value->args[1]))) {
    stores.activation = PlainStores::kRelu;
    value = Expr(value->args[is_zero(value->args[0]) ? 1 : 0]);
  } else if (value->op == Op::kGeluTanh && is_narrow(type)) {
    stores.activation = PlainStores::kGelu;
    value = Expr(value->args[0]);
  }

  std::vector<Expr> terms;
  collect_terms(value, terms);
  int results = 0;
  for (const Expr& term : terms) {
    if (term->op == Op::kResult) {
      ++results;
    } else if (stores.bias < 0 && is_plain_load(plan, term, plan.dims->indices(step.shape).back()) &&
               plan.buffer(term->buffer).role == BufferRole::kConstant && step.shape.back() != Dim(1)) {
      stores.bias = term->buffer;
    } else if (stores.residual < 0 && is_plain_load(plan, term, dense) && plan.buffer(term->buffer).type == type) {
      stores.residual = term->buffer;
    } else {
      return std::nullopt;
    }
  }
  return results == 1 ? std::optional(stores) : std::nullopt;
}

Pointer LibraryStep::scratch(size_t bytes) {
  const Pointer start = Pointer::workspace() + static_cast<int64_t>(launches_.workspace_bytes);
  launches_.workspace_bytes += aligned(bytes);
  return start;
}

Pointer LibraryStep::constant(BufferId buffer, DType type) {
  const Buffer& source = context_.plan.buffer(buffer);
  if (source.type == type) return context_.constants.buffer(buffer);
  return context_.constants.packed(fmt::format("buffer {} as {}", buffer, name_of(type)),
                                   [&source, type] { return source.data.converted(source.type).converted(type); });
}

Pointer LibraryStep::operand(const View& view, DType type) {
  const Buffer& buffer = context_.plan.buffer(view.buffer);
  if (buffer.type == type) return context_.pointer_to(view, binding_);
  const auto count = static_cast<int64_t>(binding_.bytes[static_cast<size_t>(view.buffer)] / size_of(buffer.type));
  const Pointer start = buffer.role == BufferRole::kConstant ? constant(view.buffer, type)
                                                             : copy(view.buffer, type, {.count = count}, false);
  return start + binding_.value(view.offset) * static_cast<int64_t>(size_of(type));
}

Pointer LibraryStep::padded(BufferId buffer, DType type, generated::PadArguments padding) {
  return copy(buffer, type, padding, true);
}

Pointer LibraryStep::copy(BufferId buffer, DType type, const generated::PadArguments& args, bool pads) {
  using generated::kDirectThreads;
  const Pointer from = context_.constants.buffer(buffer);
  const Pointer to = scratch(static_cast<size_t>(args.count) * size_of(type));
  add(KernelLaunch{
      .name = "pliant_pad",
      .source = fmt::format("#include \"pad.cuh\"\n\nusing namespace generated;\n\n"
                            "extern \"C\" __global__ void pliant_pad(const __grid_constant__ PadArguments args) {{\n"
                            "  pad_and_convert<{}, {}, {}>(args);\n}}\n",
                            format_of(context_.plan.buffer(buffer).type), format_of(type), pads),
      .grid = {static_cast<unsigned>(divide_up(args.count, kDirectThreads)), 1, 1},
      .threads = kDirectThreads,
      .parameters = {Parameter::late([=](const Addresses& addresses) {
        generated::PadArguments placed = args;
        placed.input = addresses(from);
        placed.output = addresses(to);
        return placed;
      })}});
  return to;
}

// The only store's own place will do if it is dense: each thread then reads just the elements that it writes.
Pointer LibraryStep::result(DType type) {
  const Plan& plan = context_.plan;
  const Step& step = context_.step;
  const Expr& place = step.stores[0].place;
  if (step.stores.size() == 1 && is_plain_load(plan, place, dense_position(plan, step)) &&
      plan.buffer(place->buffer).type == type) {
    return context_.constants.buffer(place->buffer);
  }
  return scratch(static_cast<size_t>(element_count(binding_.values(step.shape))) * size_of(type));
}

}  // namespace pliant::cuda
