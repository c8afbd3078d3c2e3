#include "graph/model_data.h"

#include "base/fail.h"
#include "base/text.h"

namespace pliant {

const Graph& ModelData::graph(const std::string& name) const {
  if (name.empty() && graphs.size() == 1) return graphs.front();
  std::vector<std::string> names;
  for (const Graph& candidate : graphs) {
    if (candidate.name == name) return candidate;
    names.push_back(candidate.name);
  }
  if (name.empty()) fail("{} holds the graphs {}: pick one with --graph", source, quoted_list(names));
  fail("{} has no graph '{}', only {}{}", source, name, quoted_list(names), suggestion(name, names));
}

}  // namespace pliant
