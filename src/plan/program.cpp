#include "plan/program.h"

#include <algorithm>
#include <unordered_map>

#include "shape/index_map.h"

namespace pliant {
namespace {

class ProgramBuilder {
 public:
  ProgramBuilder(const Plan& plan, const Step& step) : plan_(plan), rank_(step.shape.size()) {}

  void add_store(const Store& store) {
    const int indirect = add_offset(store.place);
    const int value = add(store.value);
    const BufferId id = store.place->buffer;
    program_.writes.push_back(
        {id, plan_.buffer(id).type, plan_.position(store.place), store.place->dim, indirect, value});
  }

  Program finish() { return std::move(program_); }

 private:
  /// The part of a load's position that depends on data, or -1.
  int add_offset(const Expr& load) {
    if (load->args.empty()) return -1;
    const Dims strides = dense_strides(plan_.buffer(load->buffer).shape);
    Expr offset = integer_expr(0);
    for (size_t k = 0; k < load->args.size(); ++k) offset = offset + load->args[k] * dim_expr(strides[load->axes[k]]);
    return add(offset);
  }

  int add(const Expr& expr) {
    if (const auto found = numbers_.find(expr); found != numbers_.end()) return found->second;
    Instruction instruction{
        .op = expr->op, .type = expr->type, .constant = expr->constant, .storage = expr->storage, .dim = expr->dim};
    if (expr->op == Op::kLoad) {
      instruction.buffer = expr->buffer;
      instruction.storage = plan_.buffer(expr->buffer).type;
      instruction.dim = plan_.position(expr);
      instruction.guard = expr->dim;
      if (const int offset = add_offset(expr); offset >= 0) instruction.args.push_back(offset);
    } else {
      for (const Expr& arg : expr->args) instruction.args.push_back(add(arg));
    }

    instruction.index_mask = instruction.dim.index_mask() | instruction.guard.index_mask();
    if (expr->op == Op::kResult) instruction.index_mask = (uint64_t{1} << rank_) - 1;
    for (const int arg : instruction.args) {
      instruction.index_mask |= program_.code[static_cast<size_t>(arg)].index_mask;
      instruction.stage = std::max(instruction.stage, program_.code[static_cast<size_t>(arg)].stage);
    }
    if (is_reduction(expr->op)) {
      instruction.index_mask &= ~(uint64_t{1} << (rank_ - 1));
      ++instruction.stage;
    }
    program_.code.push_back(std::move(instruction));
    return numbers_[expr] = static_cast<int>(program_.code.size() - 1);
  }

  const Plan& plan_;
  size_t rank_;
  Program program_;
  std::unordered_map<Expr, int> numbers_;
};

}  // namespace

Program make_program(const Plan& plan, const Step& step) {
  ProgramBuilder builder(plan, step);
  for (const Store& store : step.stores) builder.add_store(store);
  return builder.finish();
}

}  // namespace pliant
