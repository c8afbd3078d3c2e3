#include "cli/options.h"
#include "cli/server_commands.h"

namespace pliant::cli {
namespace {

Option repeatable(Option option) {
  option.repeatable = true;
  return option;
}

Command describe() {
  return {.name = "serve",
          .summary = "Serve models to Triton's clients, over HTTP and gRPC",
          .options =
              {repeatable({"MODEL", "", "A model, served under its file's stem, or NAME=MODEL"}),
               repeatable({"--model-repository", "FOLDER", "A Triton repository; repeatable"}),
               {"--model-control-mode", "MODE",
                "none (the default); explicit: clients load and unload; poll: changed files are loaded"},
               repeatable({"--load-model", "NAME", "In explicit mode, a model to load at the start, or *; repeatable"}),
               {"--repository-poll-secs", "SECONDS", "In poll mode, how often to look (default: 15)"},
               {"--host", "ADDRESS", "Where to listen (default: 127.0.0.1); 0.0.0.0 lets other machines in"},
               {"--http-port", "N", "Default: 8000. 0 takes a free port"},
               {"--grpc-port", "N", "Default: 8001. 0 takes a free port, and off none"},
               {"--metrics-port", "N", "Default: 8002. 0 takes a free port, and off none"},
               repeatable({"--allow-host", "NAME", "A host name that requests may use, such as a proxy's; repeatable"}),
               {"--token-file", "FILE", "Requests must bring the bearer token in this file, or else in PLIANT_TOKEN"},
               repeatable({"--device", "DEVICE", "auto, cpu, cuda, cuda:N or reference; several as cuda:0,cuda:1"}),
               {"--instances", "N", "Runs of a model at once on each device (default: 1)"},
               precision_option(),
               keep_fp32_option(),
               allow_non_finite_option(),
               threads_option(),
               graph_option(),
               {"--max-batch-size", "N", "The most rows that requests are joined into (default: 32); 1 joins none"},
               {"--max-queue-delay", "MS", "How long a request may wait for others to join it (default: 0)"},
               {"--max-queue-size", "N", "Requests that may wait for one model (default: 1024)"},
               {"--queue-timeout", "SECONDS", "How long one may wait (default: 30)"},
               {"--max-body", "MB", "The largest request (default: 256)"},
               {"--max-request-memory", "MB", "The most memory that one run may need (default: 4096)"},
               {"--transfer-timeout", "SECONDS", "For a client to send a request, or take its answer (default: 60)"},
               {"--segmenter", "MODEL", "SAM or a relative, for /v1/segment and /v1/embeddings"},
               {"--embedding-memory", "MB", "For the pictures' embeddings that are kept (default: 512)"},
               {"--detector", "MODEL", "A detector, for /v1/detect"},
               config_option(),
               labels_option(),
               {"--captioner", "MODEL", "BLIP, for /v1/caption"},
               {"--json", "", "Print the addresses as JSON once the server is ready"}},
          .examples = {"pliant serve yolov3.pliant resnet50.onnx",
                       "pliant serve --model-repository models --host 0.0.0.0 --token-file token.txt"},
          .run = run_serve};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
