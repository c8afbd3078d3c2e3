#include <cstdio>
#include <cstdlib>
#include <functional>

#include "base/fail.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/server/label_export.h"
#include "cli/server_commands.h"
#include "runtime/backend.h"
#include "serve/http/server.h"
#include "serve/label/page.h"
#include "serve/label/session.h"
#include "serve/stop_signals.h"

namespace pliant::cli {
namespace {

constexpr int kUsualPort = 8600;
constexpr int kPortsToTry = 20;

/// A model that the user named is read at once, so that a slip ends the command. A default one may need a download,
/// which waits until it is used.
std::function<Model()> model_source(const CommandLine& line, const std::string& option, const char* usual,
                                    const std::function<Model(const std::string&)>& load) {
  if (!line.has(option)) return [=] { return load(usual); };
  return [model = load(line.text(option))] { return model; };
}

serve::LabelSettings settings_of(const CommandLine& line, std::vector<std::string> classes) {
  const EngineOptions engine = engine_options(line);
  if (line.has("--device")) open_backend(engine.device, engine.threads);  // throws for one that is not there
  const auto names = line.has("--labels") ? read_labels(line.text("--labels")) : std::vector<std::string>{};
  const auto sam = model_source(line, "--model", Segmenter::kDefaultModel, Model::load);
  const auto blip = model_source(line, "--captioner", Captioner::kDefaultModel, Model::load);
  const auto detector = model_source(
      line, "--detector", Detector::kDefaultModel,
      [config = line.text("--config")](const std::string& source) { return load_with_config(source, config); });
  serve::LabelSettings settings{.open_segmenter = [=] { return Segmenter(sam(), engine); },
                                .open_detector = [=] { return Detector(detector(), engine, names); },
                                .open_captioner = [=] { return Captioner(blip(), engine); },
                                .classes = std::move(classes)};
  if (line.has("--threshold")) settings.detecting.threshold = static_cast<float>(line.number("--threshold", 0, 0, 1));
  return settings;
}

std::unique_ptr<serve::HttpServer> listen(const serve::Router& router, int first_port, int ports) {
  for (int port = first_port;; ++port) {
    try {
      return std::make_unique<serve::HttpServer>(router, serve::HttpOptions{.port = port});
    } catch (const serve::PortInUse&) {
      if (port + 1 == first_port + ports) throw;
    }
  }
}

void announce(const LabelFolder& folder, const serve::HttpServer& server) {
  const size_t count = folder.pictures().size();
  fmt::print("Labelling {} at {}\n", counted(count, "picture"), server.url());
  std::fflush(stdout);
  if (std::getenv("SSH_CONNECTION") != nullptr) {
    fmt::print(stderr, "From your own machine, first open a tunnel: ssh -N -L {0}:127.0.0.1:{0} USER@HOST\n",
               server.port());
  }
  fmt::print(stderr, "Open that address in a browser. Every change is saved at once; Ctrl+C stops.\n");
}

}  // namespace

ExitStatus run_label(const CommandLine& line) {
  const auto port = static_cast<int>(line.integer("--port", kUsualPort, 0, UINT16_MAX));
  LabelFolder folder(line.text("FOLDER"));
  auto classes = line.has("--classes") ? read_labels(line.text("--classes")) : std::vector<std::string>{};
  if (asks_for_export(line)) return export_labels(line, folder, classes);

  serve::LabelSession session(folder, settings_of(line, std::move(classes)));
  folder.remove_drafts();
  serve::Router router;
  session.add_routes(router);
  serve::add_page_routes(router);
  const std::unique_ptr<serve::HttpServer> server = listen(router, port, line.has("--port") ? 1 : kPortsToTry);
  serve::catch_stop_signals();
  announce(folder, *server);
  serve::wait_for_stop_signal();
  server->drain();
  // All is saved. Unwinding would wait for the picture that is being encoded, or for a download.
  std::_Exit(kDone);
}

}  // namespace pliant::cli
