#include "backends/cuda/codegen/function_writer.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/codegen/operations.h"
#include "base/fail.h"
#include "base/text.h"

namespace pliant::cuda {
namespace {

// Approximations are fine for a value that only ever reaches 16-bit reals, and by no step that jumps.
std::vector<bool> find_quick(const Program& program) {
  std::vector<bool> quick(program.code.size(), true);
  for (const Write& write : program.writes) {
    if (write.storage != DType::kF16 && write.storage != DType::kBF16) quick[static_cast<size_t>(write.value)] = false;
  }
  for (size_t i = program.code.size(); i-- > 0;) {
    const Instruction& instruction = program.code[i];
    const Op op = instruction.op;
    const bool jumps = instruction.type != DType::kF32 || op == Op::kFloor || op == Op::kCeil || op == Op::kRoundEven ||
                       op == Op::kRemainder;
    for (const int arg : instruction.args) {
      if (op != Op::kNarrow && (jumps || !quick[i])) quick[static_cast<size_t>(arg)] = false;
    }
  }
  return quick;
}

std::string bits_type(const Instruction& load, Spread spread) {
  return fmt::format("{}<{}, {}>", spread == Spread::kScattered ? "Gathered" : "Pack", format_of(load.storage),
                     spread == Spread::kSame ? "1" : "kLanes");
}

// Operands by the axes that they use. A Dim's own order hangs on the sizes, and would give like steps unlike sources.
std::vector<size_t> operand_order(Dim dim) {
  const std::span<const Dim> operands = dim.operands();
  std::vector<size_t> order(operands.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(operands[i].index_mask(), i); });
  return order;
}

}  // namespace

StructWriter::StructWriter(const Space& space, const Lanes& lanes)
    : space_(space), lanes_(lanes), arguments_(lanes.wide), quick_(find_quick(space.program)) {}

std::string StructWriter::size_field(Dim dim, Dim owner, size_t role) {
  std::string& name = size_fields_[{owner.node(), role}];
  if (name.empty()) name = arguments_.index(dim);
  return name;
}

void StructWriter::add_loader(const std::string& type, const std::string& function, const std::string& parameters,
                              const std::string& prologue, const std::vector<int>& loads) {
  FunctionWriter writer(*this);
  if (!prologue.empty()) writer.line(prologue);
  writer.line(type + " bits;");
  add(fmt::format("\n  struct {} {{\n", type));
  for (const int load : loads) {
    add(fmt::format("    {} load{};\n", bits_type(space_.instruction(load), lanes_.values[static_cast<size_t>(load)]),
                    load));
    writer.load(load, fmt::format("bits.load{}", load));
  }
  writer.line("return bits;");
  add("  };\n" + writer.finish(fmt::format("{} {}({})", type, function, parameters)));
}

std::string StructWriter::text(const std::string& name) const {
  return fmt::format(
      "struct alignas(8) {} {{\n  using Index = {};\n  using At = Point<Index, {}>;\n  static constexpr int kLanes = "
      "{};\n\n{}{}}};\n",
      name, lanes_.wide ? "Int64" : "int", space_.shape.size(), lanes_.count, arguments_.declarations(), members_);
}

std::string FunctionWriter::finish(const std::string& signature) const {
  return fmt::format("\n  PLIANT_INLINE {} const {{\n{}  }}\n", signature, text_);
}

std::string FunctionWriter::define(const std::string& type, const std::string& expression, bool each_lane) {
  std::string name = fmt::format("v{}", variables_++);
  if (!each_lane) {
    line(fmt::format("const {} {} = {};", type, name, expression));
    return name;
  }
  line(fmt::format("{0} {1}[kLanes]; FOR_LANES {1}[l] = {2};", type, name, expression));
  return name + "[l]";
}

// Values.

void FunctionWriter::provide_loads(const std::string& variable, const std::vector<int>& loads) {
  for (const int load : loads) {
    const bool same = lanes_.values[static_cast<size_t>(load)] == Spread::kSame;
    provide(load, fmt::format("{}.load{}[{}]", variable, load, same ? "0" : "l"));
  }
}

std::string FunctionWriter::value(int instruction) {
  if (!values_.contains(instruction)) provide(instruction, derive_value(instruction));
  return values_[instruction];
}

std::string FunctionWriter::first_lane(int instruction) {
  std::string text = value(instruction);
  if (text.ends_with("[l]")) text[text.size() - 2] = '0';
  return text;
}

std::string FunctionWriter::derive_value(int number) {
  const Instruction& instruction = space_.instruction(number);
  const Spread spread = lanes_.values[static_cast<size_t>(number)];
  const bool each_lane = spread != Spread::kSame;
  const std::string type = type_text(instruction.type);
  ArgumentList& arguments = owner_.arguments();
  switch (instruction.op) {
    case Op::kConstant: return literal_text(instruction.type, instruction.constant);
    case Op::kRealDim: return fmt::format("{}({})", type, arguments.real(instruction.dim));
    case Op::kDim:
      if (!instruction.dim.has_index()) return fmt::format("{}({})", type, arguments.integer(instruction.dim));
      return define(type, index(instruction.dim, each_lane), each_lane);
    case Op::kLoad: {
      const std::string name = fmt::format("load{}", number);
      line(fmt::format("{} {};", bits_type(instruction, spread), name));
      load(number, name);
      return name + (each_lane ? "[l]" : "[0]");
    }
    default: break;
  }
  if (instruction.args.empty() || is_reduction(instruction.op)) {
    fail_internal("{} is used where it has no value", name_of(instruction.op));
  }
  std::vector<std::string> args;
  for (const int arg : instruction.args) args.push_back(value(arg));
  if (instruction.op == Op::kCheckIndex) {
    const std::string counts = condition(1, each_lane);
    const std::string faults = arguments.fault(), site = arguments.integer(instruction.constant.integer);
    return define(type, fmt::format("check_index({}, {}, {}, {}, {})", args[0], args[1], counts, faults, site),
                  each_lane);
  }
  if (instruction.op == Op::kCheckFinite) {
    // One branch serves all the lanes.
    const std::string spoilt = fmt::format("spoilt{}", number), counts = condition(1, each_lane);
    const std::string faults = arguments.fault(), site = arguments.integer(instruction.constant.integer);
    line(fmt::format("bool {0} = false; {1}{0} |= {2} && !is_finite({3});", spoilt, each_lane ? "FOR_LANES " : "",
                     counts, args[0]));
    line(fmt::format("if ({}) {}->non_finite_site = {};", spoilt, faults, site));
    return define(type, args[0], each_lane);
  }
  const DType operand_type = space_.instruction(instruction.args.back()).type;
  return define(type, operation_text(instruction, operand_type, args, owner_.is_quick(number)), each_lane);
}

// Memory.

std::string FunctionWriter::position(Dim dim, int indirect, bool each_lane) {
  const std::string direct = index(dim, each_lane);
  return indirect < 0 ? direct : direct + " + " + (each_lane ? value(indirect) : first_lane(indirect));
}

std::string FunctionWriter::condition(Dim guard, bool each_lane) {
  std::string text = "at.inside";
  if (guard != Dim(1)) text += " && " + index(guard, each_lane);
  if (each_lane && lanes_.ragged) {
    text += fmt::format(" && at.index[{}] + l < {}", lanes_.axis, owner_.size_field(space_.shape[lanes_.axis], 0, 0));
  }
  return text;
}

void FunctionWriter::load(int number, const std::string& target) {
  const Instruction& instruction = space_.instruction(number);
  const bool each_lane = lanes_.values[static_cast<size_t>(number)] == Spread::kScattered;
  const std::string array = owner_.arguments().array(instruction.buffer, instruction.storage);
  const std::string where = position(instruction.dim, instruction.args.empty() ? -1 : instruction.args[0], each_lane);
  const std::string wanted = condition(instruction.guard, each_lane);
  line(fmt::format("{}.load({}, {}, {});", each_lane ? "FOR_LANES " + target + ".lanes[l]" : target, array, where,
                   wanted));
}

void FunctionWriter::store(size_t number) {
  const Write& write = space_.program.writes[number];
  const Spread spread = lanes_.writes[number];
  // Lanes that write different values to one place do so in their order.
  const bool each_lane = spread == Spread::kScattered ||
                         (spread == Spread::kSame && lanes_.values[static_cast<size_t>(write.value)] != Spread::kSame);
  const std::string array = owner_.arguments().array(write.buffer, write.storage);
  const std::string values = define(type_text(compute_type(write.storage)), value(write.value), true);
  const std::string name = values.substr(0, values.find('['));
  const std::string where = position(write.position, write.indirect, each_lane);
  const std::string wanted = condition(write.guard, each_lane);
  line(fmt::format("{}if ({}) store_pack<{}>({}, {}, {});", each_lane ? "FOR_LANES " : "", wanted,
                   spread == Spread::kPacked ? "kLanes" : "1", array, where, each_lane ? name + " + l" : name));
}

// Indices.

std::string FunctionWriter::index(Dim dim, bool each_lane) {
  if (!dim.has_index()) return dim == Dim() ? "Index(0)" : owner_.arguments().index(dim);
  each_lane = each_lane && dim.uses_axis(lanes_.axis);
  if (dim.kind() == DimKind::kIndex)
    return fmt::format(fmt::runtime(each_lane ? "(at.index[{}] + l)" : "at.index[{}]"), dim.id());
  std::unordered_map<Dim, std::string>& known = indices_[each_lane ? 1 : 0];
  if (!known.contains(dim)) {
    const std::string expression = derive_index(dim, each_lane);
    known[dim] = define(dim.kind() >= DimKind::kIsZero ? "bool" : "Index", expression, each_lane);
  }
  return known[dim];
}

std::string FunctionWriter::operand(Dim owner, size_t number, bool each_lane) {
  const Dim dim = owner.operands()[number];
  return dim.has_index() ? index(dim, each_lane) : owner_.size_field(dim, owner, number);
}

// The terms with no index make one field, and so do all the factors of an index.
std::string FunctionWriter::sum_text(Dim dim, bool each_lane) {
  std::vector<std::string> terms;
  Dim base = dim.constant();
  for (const size_t i : operand_order(dim)) {
    const Dim term = dim.operands()[i];
    Dim factor = dim.coefficients()[i];
    if (!term.has_index()) {
      base = base + factor * term;
      continue;
    }
    std::vector<std::string> parts;
    for (const Dim part : term.kind() == DimKind::kProduct ? term.operands() : std::span(&term, 1)) {
      if (part.has_index()) {
        parts.push_back(index(part, each_lane));
      } else {
        factor = factor * part;
      }
    }
    if (factor != Dim(1)) parts.push_back(factor == Dim(-1) ? "-1" : owner_.size_field(factor, dim, i + 1));
    terms.push_back(join(parts, " * "));
  }
  if (base != Dim()) terms.push_back(owner_.size_field(base, dim, 0));
  return join(terms, " + ");
}

std::string FunctionWriter::quotient_text(const std::string& number, bool may_be_negative, Dim divisor,
                                          bool each_lane) {
  if (lanes_.wide || divisor.has_index()) {
    return fmt::format("floor_divide<Index>({}, {})", number, index(divisor, each_lane));
  }
  return fmt::format("{}({}, {})", may_be_negative ? "signed_quotient" : "quotient", number,
                     divisor.is_constant() ? std::to_string(divisor.constant()) : owner_.arguments().divisor(divisor));
}

std::string FunctionWriter::derive_index(Dim dim, bool each_lane) {
  const std::span<const Dim> operands = dim.operands();
  if (dim.kind() == DimKind::kSum) return sum_text(dim, each_lane);
  if (dim.kind() == DimKind::kFloorDiv || dim.kind() == DimKind::kMod) {
    const std::string number = operand(dim, 0, each_lane);
    std::string quotient = quotient_text(number, operands[0].bounds().low < 0, operands[1], each_lane);
    if (dim.kind() == DimKind::kFloorDiv) return quotient;
    const bool literal = operands[1].is_constant() && !lanes_.wide;
    return fmt::format("{} - {} * {}", number, quotient,
                       literal ? std::to_string(operands[1].constant()) : operand(dim, 1, each_lane));
  }
  std::vector<std::string> args(operands.size());
  for (const size_t i : operand_order(dim)) args[i] = operand(dim, i, each_lane);
  switch (dim.kind()) {
    case DimKind::kProduct: return join(args, " * ");
    case DimKind::kMin: return fmt::format("min(Index({}), Index({}))", args[0], args[1]);
    case DimKind::kMax: return fmt::format("max(Index({}), Index({}))", args[0], args[1]);
    case DimKind::kBroadcast: return fmt::format("{0} == 1 ? {1} : {0}", args[0], args[1]);
    case DimKind::kSelect: return fmt::format("{} ? {} : {}", args[0], args[1], args[2]);
    case DimKind::kIsZero: return args[0] + " == 0";
    case DimKind::kIsNonNegative: return fmt::format("Index({}) >= 0", args[0]);
    case DimKind::kAnd: return join(args, " && ");
    case DimKind::kOr: return join(args, " || ");
    default: fail_internal("no CUDA code for the index {}", to_string(dim));
  }
}

std::pair<std::string, std::string> FunctionWriter::divide(const std::string& number, Dim divisor) {
  const std::string quotient = define("Index", quotient_text(number, false, divisor, false), false);
  const std::string size = divisor.is_constant() ? std::to_string(divisor.constant()) : index(divisor, false);
  return {quotient, fmt::format("{} - {} * {}", number, quotient, size)};
}

void FunctionWriter::unravel(const std::string& item, const std::vector<std::pair<size_t, Dim>>& axes) {
  std::string rest = item;
  for (size_t i = 0; i < axes.size(); ++i) {
    std::string digit = rest;
    if (i + 1 < axes.size()) std::tie(rest, digit) = divide(rest, axes[i].second);
    line(fmt::format("at.index[{}] = {};", axes[i].first, digit));
  }
}

}  // namespace pliant::cuda
