#include "cli/json.h"
#include "cli/options.h"
#include "interop/contract_json.h"
#include "pliant/contract.h"

namespace pliant::cli {
namespace {

using interop::description_json;

// The lists of all graphs are joined, so that a script finds the same keys in any model. Ports say whose they are.
Json joined_json(const std::vector<std::string>& graphs, const std::vector<Description>& descriptions) {
  Json joined = description_json({});
  for (size_t i = 0; i < graphs.size(); ++i) {
    const Json json = description_json(descriptions[i]);
    for (const auto& [key, list] : json.items()) {
      for (Json item : list) {
        if (item.is_object()) item["graph"] = graphs[i];
        joined[key].push_back(item.is_string() ? Json(graphs[i] + ": " + item.get<std::string>()) : item);
      }
    }
  }
  joined["graphs"] = graphs;
  return joined;
}

ExitStatus inspect(const CommandLine& line) {
  const Model model = Model::load(line.text("MODEL"));
  const std::vector<std::string> graphs = line.has("--graph") ? line.all("--graph") : model.graph_names();
  std::vector<Description> descriptions;
  for (const std::string& graph : graphs) descriptions.push_back(Contract(model, graph).describe());

  if (line.has("--json")) {
    print_json(graphs.size() == 1 ? description_json(descriptions[0]) : joined_json(graphs, descriptions));
    return kDone;
  }
  for (size_t i = 0; i < graphs.size(); ++i) {
    if (graphs.size() > 1) fmt::print("{}graph '{}'\n", i > 0 ? "\n" : "", graphs[i]);
    fmt::print("{}", to_string(descriptions[i]));
  }
  return kDone;
}

Command describe() {
  return {.name = "inspect",
          .summary = "Show a model's inputs and outputs, and the shapes that it accepts",
          .options = {model_option(), graph_option(), json_option()},
          .examples = {"pliant inspect yolov3.onnx", "pliant inspect facebook/sam-vit-base --graph decoder"},
          .run = inspect};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
