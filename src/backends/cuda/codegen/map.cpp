#include "backends/cuda/codegen/map.h"

#include "backends/cuda/codegen/function_writer.h"
#include "backends/cuda/codegen/operations.h"
#include "base/fail.h"
#include "base/rounding.h"
#include "plan/scalar.h"

namespace pliant::cuda {
namespace {

constexpr const char* kPointParameters = "const At& at, const Constants& constants, const Operands& operands";

/// Writes the Body that kernels/map.cuh describes.
class BodyWriter {
 public:
  BodyWriter(const Plan& plan, const Space& space, const MapLayout& layout)
      : space_(space), layout_(layout), lanes_(layout.lanes), writer_(space, layout.lanes) {
    for (int i = 0; i < static_cast<int>(space.program.code.size()); ++i) {
      const Instruction& instruction = space.instruction(i);
      if (is_reduction(instruction.op)) reductions_.push_back(i);
      if (instruction.op != Op::kLoad || !instruction.args.empty()) continue;
      const bool constant = instruction.buffer >= 0 && plan.buffer(instruction.buffer).role == BufferRole::kConstant;
      (constant ? constants_ : operands_).push_back(i);
    }
    add_locate();
    writer_.add_loader("Constants", "load_constants", "const At& at", "", constants_);
    writer_.add_loader("Operands", "load", "const At& at", "", operands_);
    add_totals();
    add_stores(false, fmt::format("void store({}, const Totals& totals)", kPointParameters));
    if (space.stages == 0) return;
    add_along();
    for (int stage = 1; stage <= space.stages; ++stage) add_stage(stage);
    add_stores(true, "void store_row(const At& at, const Totals& totals)");
  }

  std::string text() const { return writer_.text("Body"); }
  ArgumentList& arguments() { return writer_.arguments(); }
  Dim items() const { return items_; }

 private:
  // In runs of lanes.
  Dim extent(size_t axis) const { return floor_div(space_.shape[axis], axis == lanes_.axis ? lanes_.count : 1); }

  void add_locate() {
    const size_t rank = space_.shape.size() - (space_.stages > 0 ? 1 : 0);
    const bool tiled = layout_.cross_axis >= 0;
    std::vector<std::pair<size_t, Dim>> axes;
    if (tiled) axes.emplace_back(layout_.cross_axis, extent(static_cast<size_t>(layout_.cross_axis)));
    if (lanes_.axis < rank) axes.emplace_back(lanes_.axis, ceil_div(extent(lanes_.axis), layout_.tile_width));
    for (size_t axis = rank; axis-- > 0;) {
      if (axis != lanes_.axis && static_cast<int>(axis) != layout_.cross_axis) axes.emplace_back(axis, extent(axis));
    }
    items_ = layout_.tile_width;
    for (const auto& [axis, size] : axes) items_ = items_ * size;

    FunctionWriter function(writer_);
    function.line("At at = {};");
    function.line(fmt::format("at.inside = item < {};", function.index(items_, false)));
    if (tiled) {
      const auto [tile_row, column] = function.divide("item", layout_.tile_width);
      function.unravel(tile_row, axes);
      function.line(fmt::format("at.index[{0}] = at.index[{0}] * {1} + {2};", lanes_.axis, layout_.tile_width, column));
      function.line(
          fmt::format("at.inside &= at.index[{}] < {};", lanes_.axis, function.index(extent(lanes_.axis), false)));
    } else {
      function.unravel("item", axes);
    }
    function.line(fmt::format("at.index[{}] *= kLanes;", lanes_.axis));
    function.line("return at;");
    writer_.add(function.finish("At locate(Index item)"));
  }

  void add_along() {
    const size_t last = space_.last_axis();
    FunctionWriter length(writer_);
    const Dim items = extent(last);
    length.line(
        fmt::format("return {};", items.is_constant() ? std::to_string(items.constant()) : length.index(items, false)));
    writer_.add(length.finish("Index length()"));

    FunctionWriter function(writer_);
    function.line(fmt::format("at.index[{}] = item{};", last, lanes_.axis == last ? " * kLanes" : ""));
    function.line("at.inside &= item < length();");
    function.line("return at;");
    writer_.add(function.finish("At along(At at, Index item)"));
  }

  // Whether the lanes lie in different rows, with different totals.
  bool has_total_for_each_lane(int reduction) const {
    return lanes_.values[static_cast<size_t>(reduction)] != Spread::kSame;
  }
  std::string total(int reduction) const {
    return fmt::format("totals.total{}[{}]", reduction, has_total_for_each_lane(reduction) ? "l" : "0");
  }

  void add_totals() {
    FunctionWriter start(writer_);
    writer_.add(fmt::format("\n  static constexpr int kStages = {};\n  struct Totals {{\n", space_.stages));
    for (const int i : reductions_) {
      const Instruction& reduction = space_.instruction(i);
      writer_.add(fmt::format("    {} total{}[{}];\n", type_text(reduction.type), i,
                              has_total_for_each_lane(i) ? "kLanes" : "1"));
      start.line(fmt::format("FOR_LANES {} = {};", total(i),
                             literal_text(reduction.type, identity_of(reduction.op, reduction.type))));
    }
    writer_.add("  };\n" + start.finish("void start(Totals& totals)"));
  }

  FunctionWriter function_with_totals(bool with_loads) {
    FunctionWriter function(writer_);
    for (const int i : reductions_) function.provide(i, total(i));
    if (with_loads) {
      function.provide_loads("constants", constants_);
      function.provide_loads("operands", operands_);
    }
    return function;
  }

  void add_stage(int stage) {
    FunctionWriter accumulate = function_with_totals(true);
    FunctionWriter combine(writer_);
    for (const int i : reductions_) {
      const Instruction& reduction = space_.instruction(i);
      if (reduction.stage != stage) continue;
      const auto combined = [&](const std::string& a, const std::string& b) {
        return operation_text({.op = combiner_of(reduction.op), .type = reduction.type}, reduction.type, {a, b}, false);
      };
      const bool each_lane = lanes_.axis == space_.last_axis() || has_total_for_each_lane(i);
      const std::string update = combined(total(i), accumulate.value(reduction.args[0]));
      accumulate.line(fmt::format("if (at.inside) {{ {}{} = {}; }}", each_lane ? "FOR_LANES " : "", total(i), update));
      combine.line(fmt::format("Teams::reduce(totals.total{0}, []({1} a, {1} b) -> {1} {{ return {2}; }});", i,
                               type_text(reduction.type), combined("a", "b")));
    }
    writer_.add(
        accumulate.finish(fmt::format("void accumulate(Stage<{}>, {}, Totals& totals)", stage, kPointParameters)));
    writer_.add("\n  template <typename Teams>" +
                combine.finish(fmt::format("void combine(Stage<{}>, Totals& totals)", stage)));
  }

  void add_stores(bool of_rows, const std::string& signature) {
    FunctionWriter function = function_with_totals(!of_rows);
    for (size_t write = 0; write < space_.program.writes.size(); ++write) {
      if (space_.is_row_write(space_.program.writes[write]) == of_rows) function.store(write);
    }
    writer_.add(function.finish(signature));
  }

  const Space& space_;
  const MapLayout& layout_;
  const Lanes& lanes_;
  StructWriter writer_;
  std::vector<int> constants_;
  std::vector<int> operands_;
  std::vector<int> reductions_;
  Dim items_;
};

std::string kernel_name(const Space& space) { return space.stages > 0 ? "pliant_rows" : "pliant_map"; }

class MapKernel final : public StepKernel {
 public:
  MapKernel(const StepContext& context, bool is_plain) : generator_(context), is_plain_(is_plain) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    return StepLaunches{{is_plain_ ? generator_.bind_plainly(binding) : generator_.bind(binding)}};
  }

 private:
  MapGenerator generator_;
  bool is_plain_;
};

}  // namespace

MapGenerator::MapGenerator(const StepContext& context, std::optional<DType> result_storage)
    : context_(context), space_(make_space(context.plan, context.step, result_storage)) {}

MapGenerator::Variant MapGenerator::generate(const MapLayout& layout) const {
  BodyWriter body(context_.plan, space_, layout);
  const std::string loops = space_.stages > 0 ? fmt::format("map_rows<Teams<{}, {}, {}>, {}>", layout.team_size,
                                                            layout.teams, layout.interleaved, layout.items)
                                              : fmt::format("map_points<{}, {}>", layout.team_size, layout.items);
  return {fmt::format("#include \"map.cuh\"\n\nusing namespace generated;\n\n{}\n"
                      "extern \"C\" __global__ void __launch_bounds__({}) {}(const __grid_constant__ Body body) {{\n"
                      "  {}(body);\n}}\n",
                      body.text(), layout.team_size * layout.teams, kernel_name(space_), loops),
          body.arguments(), body.items()};
}

KernelLaunch MapGenerator::bind(const Binding& binding, Pointer result) {
  sizes_.bind(binding.symbols);
  return launch(choose_layout(space_, sizes_, binding, context_.target), result);
}

KernelLaunch MapGenerator::bind_plainly(const Binding& binding) {
  sizes_.bind(binding.symbols);
  return launch(plain_layout(space_, sizes_), {});
}

KernelLaunch MapGenerator::launch(const MapLayout& layout, Pointer result) {
  auto found = variants_.find(layout);
  if (found == variants_.end()) found = variants_.emplace(layout, generate(layout)).first;
  const Variant& variant = found->second;

  const int64_t in_block = space_.stages > 0 ? layout.teams : layout.team_size * layout.items;
  const int64_t blocks = divide_up(sizes_(variant.items), in_block);
  if (blocks > kLargestAxis) fail_device("a step with {} items is too large for one launch", sizes_(variant.items));
  return {.name = kernel_name(space_),
          .source = variant.source,
          .grid = {static_cast<unsigned>(blocks), 1, 1},
          .threads = static_cast<unsigned>(layout.team_size * layout.teams),
          .parameters = {variant.arguments.bind(sizes_, context_.constants, result)}};
}

std::unique_ptr<StepKernel> choose_map(const StepContext& context) {
  return std::holds_alternative<Map>(context.step.primitive) ? std::make_unique<MapKernel>(context, false) : nullptr;
}

std::unique_ptr<StepKernel> choose_plain_map(const StepContext& context) {
  return std::holds_alternative<Map>(context.step.primitive) ? std::make_unique<MapKernel>(context, true) : nullptr;
}

}  // namespace pliant::cuda
