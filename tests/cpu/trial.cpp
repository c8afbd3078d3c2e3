#include "cpu/trial.h"

#include <gtest/gtest.h>

#include <cstring>

#include "plan/interpret.h"
#include "runtime/backend.h"
#include "shape/evaluate.h"
#include "support/tensors.h"

namespace pliant::testing {

Trial::Trial(uint32_t seed) : plan{.dims = std::make_shared<DimPool>()}, random_(seed) {}

BufferId Trial::add_buffer(BufferRole role, DType type, const Shape& shape) {
  const BufferId id = plan.add_temporary(type, Dims(shape.begin(), shape.end()));
  plan.buffer(id).role = role;
  return id;
}

BufferId Trial::input(const Tensor& values) {
  inputs_.push_back(values);
  return plan.inputs.emplace_back(add_buffer(BufferRole::kInput, values.type(), values.shape()));
}

BufferId Trial::input(const Shape& shape, DType type) { return input(random_tensor(shape, random_()).converted(type)); }

BufferId Trial::constant(const Shape& shape, DType type) {
  const BufferId id = plan.add_constant(random_tensor(shape, random_()));
  plan.buffer(id).type = type;
  return id;
}

BufferId Trial::output(const Shape& shape, DType type) {
  return plan.outputs.emplace_back(add_buffer(BufferRole::kOutput, type, shape));
}

Dims Trial::indices(const Shape& shape) const { return plan.dims->indices(Dims(shape.begin(), shape.end())); }

Store Trial::dense_store(const Shape& shape, const Expr& value) {
  return {load(output(shape, value->type), indices(shape)), value};
}

void Trial::add_step(Primitive primitive, const Shape& shape, std::vector<Store> stores) {
  plan.steps.push_back({std::move(primitive), Dims(shape.begin(), shape.end()), std::move(stores), {"step"}});
}

int64_t Trial::pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_()) % (high - low + 1); }

int64_t Trial::pick_from(const std::vector<int64_t>& choices) { return choices[random_() % choices.size()]; }

std::vector<Tensor> Trial::blank_outputs() const {
  std::vector<Tensor> outputs;
  for (const BufferId id : plan.outputs) {
    const Tensor& blank = outputs.emplace_back(plan.buffer(id).type, evaluate(plan.buffer(id).shape, {}));
    std::memset(blank.data(), 0, blank.bytes());
  }
  return outputs;
}

std::vector<Tensor> Trial::run_on_cpu(int threads) const {
  const std::shared_ptr<Backend> backend = open_backend("cpu", threads);
  const std::unique_ptr<Executable> executable = backend->compile(plan);
  std::vector<Tensor> outputs = blank_outputs();
  Arguments arguments;
  for (const Tensor& tensor : inputs_) arguments.inputs.push_back(tensor.data());
  for (const Tensor& tensor : outputs) arguments.outputs.push_back(tensor.data());
  backend->make_executor(nullptr)->run(executable->bind(bind_plan(executable->plan(), {})), arguments);
  return outputs;
}

std::vector<Tensor> Trial::run_interpreter() const {
  std::vector<Tensor> outputs = blank_outputs();
  std::vector<void*> memory(plan.buffers.size());
  for (size_t k = 0; k < inputs_.size(); ++k) memory[plan.inputs[k]] = inputs_[k].data();
  for (size_t k = 0; k < outputs.size(); ++k) memory[plan.outputs[k]] = outputs[k].data();
  for (const Step& step : plan.steps) interpret(plan, step, {}, memory);
  return outputs;
}

void Trial::expect_agreement(double tolerance) const {
  verify(plan);
  const std::vector<Tensor> expected = run_interpreter();
  for (const int threads : {1, 3}) {
    const std::vector<Tensor> actual = run_on_cpu(threads);
    for (size_t k = 0; k < expected.size(); ++k) {
      ASSERT_LE(relative_error(actual[k], expected[k]), tolerance)
          << "output " << k << " on " << threads << " threads of\n"
          << to_string(plan);
    }
  }
}

}  // namespace pliant::testing
