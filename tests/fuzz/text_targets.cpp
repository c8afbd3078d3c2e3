// The text that people write or paste.
#include "formats/mmcv/config_file.h"
#include "fuzz/target.h"
#include "graph/builder.h"
#include "graph/model_data.h"
#include "interop/log/explain.h"
#include "interop/profile/check_ranges.h"
#include "interop/profile/triton_config.h"
#include "serve/models/config.h"
#include "serve/models/ports.h"

namespace pliant::fuzz {
namespace {

/// It refuses an odd height or width, so that profiles and logs have a rule to meet.
const Model& small_model() {
  static const Model model = [] {
    GraphBuilder builder("main", 17);
    const std::string input = builder.input("input", DType::kF32, {"batch", 3, "height", "width"});
    builder.output("output", builder.op("SpaceToDepth", {input}, {{"blocksize", int64_t{2}}}), DType::kF32);
    const auto data = std::make_shared<ModelData>();
    data->graphs.push_back(std::move(builder).finish());
    return Model(data);
  }();
  return model;
}

const Contract& small_contract() {
  static const Contract contract(small_model());
  return contract;
}

void profile(std::string_view text) { interop::check_profiles(small_contract(), interop::read_profile_text(text)); }

/// As the server reads it. `pliant check` takes far longer, so it gets only some inputs.
void triton_config(std::string_view text) {
  static const Description description = small_contract().describe();
  if (text.size() % 16 == 0) refuses([&] { interop::check_triton_config(small_contract(), text); });
  const serve::Ports ports(serve::read_config(text), description, 8);
}

void pasted_log(std::string_view text) {
  const interop::LogText log(text);
  interop::Explanation explanation = interop::explain(log);
  interop::find_in_model(explanation, log, small_model(), "", {}, {});
}

/// With no folder, no `_base_` but one with a whole path is found. Those are left out: they name this machine's files.
void mmcv_config(std::string_view text) {
  if (text.find("_base_") != std::string_view::npos && text.find_first_of("/\\") != std::string_view::npos) return;
  mmcv::parse_inference_config(text, "/nowhere/config.py");
}

}  // namespace

std::vector<Target> text_targets() {
  return {{"profile", profile}, {"pbtxt", triton_config}, {"log", pasted_log}, {"mmcv", mmcv_config}};
}

}  // namespace pliant::fuzz
