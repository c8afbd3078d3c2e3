#include "cli/overwriting.h"

#include <array>
#include <filesystem>
#include <utility>

#include "base/fail.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array kDestinations{"--output", "--trace", "--coco", "--jsonl"};
constexpr std::array<std::pair<const char*, const char*>, 8> kSources{{{"MODEL", "model"},
                                                                       {"--model", "model"},
                                                                       {"--encoder", "model"},
                                                                       {"--decoder", "model"},
                                                                       {"--detect", "model"},
                                                                       {"--config", "config"},
                                                                       {"--labels", "names"},
                                                                       {"--plugin", "plugin"}}};

}  // namespace

void refuse_to_overwrite_sources(const CommandLine& line) {
  std::error_code error;
  for (const char* destination : kDestinations) {
    const std::string path = line.text(destination);
    if (!fs::is_regular_file(path, error)) continue;
    for (const auto& [option, what] : kSources) {
      for (const std::string& source : line.all(option)) {
        if (fs::equivalent(source, path, error)) fail("{} would overwrite the {} in {}", destination, what, source);
      }
    }
  }
}

}  // namespace pliant::cli
