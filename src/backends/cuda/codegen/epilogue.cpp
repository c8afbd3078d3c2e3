#include "backends/cuda/codegen/epilogue.h"

#include <fmt/core.h>

#include "backends/cuda/codegen/function_writer.h"
#include "backends/cuda/codegen/operations.h"

namespace pliant::cuda {
namespace {

constexpr int kColumns = 8;

struct Variant {
  std::string source;
  ArgumentList arguments;
};

void add_locate(StructWriter& writer) {
  const Space& space = writer.space();
  std::vector<std::pair<size_t, Dim>> axes;
  for (size_t axis = space.last_axis(); axis-- > 0;) axes.emplace_back(axis, space.shape[axis]);
  FunctionWriter function(writer);
  function.line("At at;");
  function.line("at.inside = true;");
  function.line(fmt::format("at.index[{}] = col;", space.last_axis()));
  function.unravel("row", axes);
  function.line("return at;");
  writer.add(function.finish("At locate(int row, int col)"));
}

Variant generate(const Space& space, const Lanes& lanes) {
  StructWriter writer(space, lanes);
  add_locate(writer);

  // Scattered elements would hold a register each, so they are loaded only when they are needed.
  std::vector<int> columns, elements;
  FunctionWriter store(writer);
  std::string sum_type = "float";
  for (int i = 0; i < static_cast<int>(space.program.code.size()); ++i) {
    const Instruction& instruction = space.instruction(i);
    if (instruction.op == Op::kResult) {
      store.provide(i, "acc[l]");
      sum_type = type_text(instruction.type);
    } else if (instruction.op == Op::kLoad && instruction.args.empty()) {
      if ((instruction.index_mask & ~(uint64_t{1} << space.last_axis())) == 0) {
        columns.push_back(i);
      } else if (lanes.values[static_cast<size_t>(i)] != Spread::kScattered) {
        elements.push_back(i);
      }
    }
  }
  writer.add_loader("Column", "load_column", "int col", "const At at = locate(0, col);", columns);
  writer.add_loader("Element", "load", "int row, int col", "const At at = locate(row, col);", elements);

  store.line("const At at = locate(row, col);");
  store.provide_loads("column", columns);
  store.provide_loads("element", elements);
  for (size_t write = 0; write < space.program.writes.size(); ++write) store.store(write);
  writer.add(fmt::format("\n  using Sum = {};\n", sum_type));
  writer.add(store.finish("void store(int row, int col, Sum (&acc)[8], const Column& column, const Element& element)"));

  return {fmt::format("#include \"pack.cuh\"\n\nnamespace generated {{\n\n{}\n}}\n\nusing generated::Epilogue;\n",
                      writer.text("Epilogue")),
          writer.arguments()};
}

}  // namespace

struct EpilogueGenerator::State {
  StepContext context;
  Space space;
  Sizes sizes;
  std::map<Lanes, Variant> variants;
};

EpilogueGenerator::EpilogueGenerator(const StepContext& context)
    : state_(new State{context, make_space(context.plan, context.step)}) {}

EpilogueGenerator::~EpilogueGenerator() = default;

BoundEpilogue EpilogueGenerator::bind(const Binding& binding) {
  auto& [context, space, sizes, variants] = *state_;
  sizes.bind(binding.symbols);
  const Lanes lanes = analyse_lanes(space, sizes, space.last_axis(), kColumns);
  auto variant = variants.find(lanes);
  if (variant == variants.end()) variant = variants.emplace(lanes, generate(space, lanes)).first;
  return {variant->second.source, variant->second.arguments.bind(sizes, context.constants)};
}

}  // namespace pliant::cuda
