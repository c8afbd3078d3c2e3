#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "shape/dim.h"
#include "shape/real.h"

namespace pliant {
namespace {

/// The symbol that `dim` begins with, or -1 if it is a position.
int leading_symbol(Dim dim) {
  if (dim.has_index()) return -1;
  while (!dim.operands().empty()) dim = *std::ranges::find_if_not(dim.operands(), &Dim::is_constant);
  return dim.id();
}

/// Height before width, as the input has them.
Dims in_reading_order(std::span<const Dim> factors) {
  Dims ordered(factors.begin(), factors.end());
  std::ranges::sort(ordered, {}, [&](Dim factor) {
    return std::pair(leading_symbol(factor), std::ranges::find(factors, factor) - factors.begin());
  });
  return ordered;
}

class Printer {
 public:
  explicit Printer(const std::function<std::string(int)>& name) : name_(name) {}

  std::string print(Dim dim) {
    if (--budget_ < 0) return "...";
    const auto operands = dim.operands();
    switch (dim.kind()) {
      case DimKind::kConstant: return std::to_string(dim.constant());
      case DimKind::kSymbol: return name_ ? name_(dim.id()) : fmt::format("s{}", dim.id());
      case DimKind::kIndex: return fmt::format("i{}", dim.id());
      case DimKind::kSum: return sum(dim);
      case DimKind::kProduct: return list(in_reading_order(operands), " * ", true);
      case DimKind::kFloorDiv: return quotient(operands[0], operands[1]);
      case DimKind::kMod: return list(operands, " % ", true);
      case DimKind::kMin: return call("min", operands);
      case DimKind::kMax: return call("max", operands);
      case DimKind::kBroadcast: return call("broadcast", operands);
      case DimKind::kSelect: return choice(operands);
      case DimKind::kIsZero: return comparison(operands[0], "==");
      case DimKind::kIsNonNegative: return comparison(operands[0], ">=");
      case DimKind::kAnd: return list(operands, " and ", true);
      case DimKind::kOr: return list(operands, " or ", true);
      case DimKind::kReal: return real_step(static_cast<RealOp>(dim.id()), operands);
    }
    return "";
  }

 private:
  std::string tight(Dim dim) {
    const DimKind kind = dim.kind();
    const bool loose = kind == DimKind::kSum || kind == DimKind::kProduct || kind == DimKind::kMod ||
                       (kind >= DimKind::kIsZero && kind <= DimKind::kOr);
    return loose ? "(" + print(dim) + ")" : print(dim);
  }

  std::string list(std::span<const Dim> operands, const char* separator, bool bracket) {
    std::vector<std::string> parts;
    for (const Dim operand : operands) parts.push_back(bracket ? tight(operand) : print(operand));
    return join(parts, separator);
  }

  std::string call(const char* function, std::span<const Dim> operands) {
    return fmt::format("{}({})", function, list(operands, ", ", false));
  }

  /// The smaller or larger of two reals is stored as a choice.
  std::string choice(std::span<const Dim> operands) {
    const Dim test = operands[0];
    if (test.kind() != DimKind::kReal || test.id() != static_cast<int>(RealOp::kLess) ||
        !std::ranges::is_permutation(test.operands(), operands.subspan(1))) {
      return call("if", operands);
    }
    return fmt::format("{}({}, {})", operands[1] == test.operands()[0] ? "min" : "max",
                       real_operand(test.operands()[0]), real_operand(test.operands()[1]));
  }

  std::string sum(Dim dim) {
    std::string text;
    const auto append = [&](int64_t coefficient, const std::string& term) {
      const std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
      if (text.empty()) {
        text = coefficient < 0 ? "-" : "";
      } else {
        text += coefficient < 0 ? " - " : " + ";
      }
      if (term.empty() || digits != "1") text += digits + (term.empty() ? "" : " * ");
      text += term;
    };
    const bool constant_leads = dim.constant() > 0 && dim.coefficients()[0] < 0;
    if (constant_leads) append(dim.constant(), "");
    for (size_t i = 0; i < dim.operands().size(); ++i) {
      const Dim term = dim.operands()[i];
      append(dim.coefficients()[i], term.kind() == DimKind::kProduct ? print(term) : tight(term));
    }
    if (dim.constant() != 0 && !constant_leads) append(dim.constant(), "");
    return text;
  }

  std::string quotient(Dim a, Dim b) {
    const bool rounds_up = b.is_constant() && b.constant() > 1 && a.constant() == b.constant() - 1;
    return fmt::format("{}({} / {})", rounds_up ? "ceil" : "floor", tight(rounds_up ? a - a.constant() : a), tight(b));
  }

  /// Puts each term on the side where it is positive.
  std::string comparison(Dim difference, std::string_view relation) {
    Dim left = difference;
    if (difference.kind() == DimKind::kSum) {
      left = 0;
      for (size_t i = 0; i < difference.operands().size(); ++i) {
        if (difference.coefficients()[i] > 0) left = left + difference.operands()[i] * difference.coefficients()[i];
      }
    }
    if (left == 0) {
      const Dim constant = difference.constant();
      return fmt::format("{} {} {}", print(constant - difference), relation == ">=" ? "<=" : relation, print(constant));
    }
    return fmt::format("{} {} {}", print(left), relation, print(left - difference));
  }

  std::string real_operand(Dim dim) {
    if (!dim.is_constant()) return print(dim);
    const double value = real_value(dim.constant());
    return value == static_cast<float>(value) ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  }

  std::string real_step(RealOp op, std::span<const Dim> operands) {
    static constexpr std::array<const char*, 14> kNames{"",  "int", "<", "==",   "",      "+",    "-",
                                                        "*", "/",   "^", "sqrt", "floor", "ceil", "round"};
    const char* name = kNames.at(static_cast<size_t>(op));
    if (op == RealOp::kFromInteger) return tight(operands[0]);
    std::string first = real_operand(operands[0]);
    if (operands.size() == 2) return fmt::format("({} {} {})", first, name, real_operand(operands[1]));
    if (op == RealOp::kToSingle) return first;
    return first.starts_with('(') ? name + first : fmt::format("{}({})", name, first);
  }

  const std::function<std::string(int)>& name_;
  int budget_ = 400;  // a Dim shares its parts, so its text can be exponentially long
};

}  // namespace

std::string to_string(Dim dim, const std::function<std::string(int)>& name) { return Printer(name).print(dim); }

std::string to_string(const Dims& dims, const std::function<std::string(int)>& name) {
  std::vector<std::string> parts;
  for (const Dim dim : dims) parts.push_back(to_string(dim, name));
  return "[" + join(parts, ", ") + "]";
}

}  // namespace pliant
