// libFuzzer's entry points. --target=NAME picks the reader; without it, the names are printed.
#include <cstdlib>

#include "base/fail.h"
#include "fuzz/protobuf_mutator.h"
#include "fuzz/target.h"

namespace {

pliant::fuzz::Target chosen;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  using namespace pliant::fuzz;
  std::string names;
  for (const auto& group : {model_targets(), text_targets(), picture_targets(), request_targets()}) {
    for (const Target& target : group) {
      names += fmt::format("{}\n", target.name);
      for (int i = 1; i < *count; ++i) {
        if ((*words)[i] == fmt::format("--target={}", target.name)) chosen = target;
      }
    }
  }
  if (chosen.read != nullptr) return 0;
  fmt::print("{}", names);
  std::exit(*count == 1 ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  pliant::fuzz::refuses([&] { chosen.read({data, size}); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  static pliant::fuzz::ProtobufMutator mutator;
  if (chosen.is_protobuf && seed % 8 != 0) {
    const std::string changed = mutator.mutate({data, size}, seed);
    if (changed.size() <= room) return changed.copy(data, room);
  }
  return LLVMFuzzerMutate(data, size, room);
}
