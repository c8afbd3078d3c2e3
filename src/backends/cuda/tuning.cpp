#include "backends/cuda/tuning.h"

#include "base/fail.h"
#include "runtime/summary.h"

namespace pliant::cuda {

std::string TunedChoices::key(const Plan& plan, const Step& step, const Binding& binding) const {
  if (!std::holds_alternative<MatMul>(step.primitive) && !std::holds_alternative<Conv>(step.primitive)) return "";
  std::string work = machine_ + summarise(plan, step, binding);
  for (const View* view : views_of(step.primitive)) {
    const Buffer& buffer = plan.buffer(view->buffer);
    work += fmt::format(" {} {} {}", name_of(buffer.type), buffer.role == BufferRole::kConstant,
                        to_string(binding.values(view->strides)));
  }
  for (const BufferId id : buffers_written(step)) work += name_of(plan.buffer(id).type);
  return digest_of(work) + ".choice";
}

std::string TunedChoices::find(const std::string& key) const {
  return key.empty() ? "" : cache_.read(key).value_or("");
}

void TunedChoices::store(const std::string& key, const std::string& candidate) const {
  cache_.write(key, candidate);
  if (cache_.read(key) != candidate) {
    fail("cannot keep the tuning in '{}': set XDG_CACHE_HOME to a folder that can be written", cache_.folder());
  }
}

}  // namespace pliant::cuda
