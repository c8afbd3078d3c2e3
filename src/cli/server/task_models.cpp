#include "cli/server/task_models.h"

#include "base/fail.h"
#include "base/private_copies.h"
#include "runtime/backend.h"

namespace pliant::cli {

bool names_task_models(const CommandLine& line) {
  return line.has("--segmenter") || line.has("--detector") || line.has("--captioner");
}

serve::TaskModels open_task_models(const CommandLine& line, EngineOptions engine,
                                   const std::vector<std::string>& devices, serve::Health& health) {
  for (const char* option : {"--config", "--labels"}) {
    if (line.has(option) && !line.has("--detector")) fail("{} has a meaning only with --detector", option);
  }
  serve::TaskModels models;
  if (!names_task_models(line)) return models;
  engine.graph.clear();
  engine.device = open_backend(devices.empty() ? "auto" : devices[0], engine.threads)->name();
  health.add_device(engine.device);
  const PrivateCopies copies;
  if (line.has("--segmenter")) models.segmenter.emplace(Model::load(line.text("--segmenter")), engine);
  if (line.has("--detector")) {
    models.detector.emplace(load_with_config(line.text("--detector"), line.text("--config")), engine,
                            line.has("--labels") ? read_labels(line.text("--labels")) : std::vector<std::string>{});
  }
  if (line.has("--captioner")) models.captioner.emplace(Model::load(line.text("--captioner")), engine);
  return models;
}

}  // namespace pliant::cli
