#include "models/families.h"

#include "base/fail.h"
#include "base/text.h"
#include "models/sam/sam.h"

namespace pliant {
namespace {

struct Family {
  /// As in config.json.
  std::string_view model_type;
  std::vector<Graph> (*build)(const Checkpoint&);
};

constexpr Family kFamilies[] = {
    {"sam",
     [](const Checkpoint& c) {
       return std::vector{sam::build_encoder(c), sam::build_decoder(c)};
     }},
};

const Family& family_of(const Config& config) {
  const std::string type = config.text("model_type", "");
  std::vector<std::string> known;
  for (const Family& family : kFamilies) {
    if (family.model_type == type) return family;
    known.emplace_back(family.model_type);
  }
  fail("{} {}, and pliant builds only {} from a checkpoint; export other models to ONNX", config.name(),
       type.empty() ? "has no 'model_type'" : fmt::format("describes a '{}' model", type), quoted_list(known));
}

}  // namespace

void check_family(const Config& config) { family_of(config); }

std::vector<Graph> build_graphs(const Checkpoint& checkpoint) { return family_of(checkpoint.config).build(checkpoint); }

}  // namespace pliant
