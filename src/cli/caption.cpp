#include "pliant/caption.h"

#include <optional>

#include "base/fail.h"
#include "base/unicode.h"
#include "cli/options.h"
#include "cli/pictures.h"

namespace pliant::cli {
namespace {

constexpr int64_t kDefaultBatch = 8;
constexpr int64_t kMostTokens = 4096;

CaptionOptions caption_options(const CommandLine& line) {
  CaptionOptions options{.prompt = line.text("--prompt")};
  require_utf8(options.prompt, "--prompt");
  options.beams = static_cast<int>(line.integer("--beams", options.beams, 1, CaptionOptions::kMostBeams));
  options.min_tokens = static_cast<int>(line.integer("--min-tokens", options.min_tokens, 0, kMostTokens));
  options.max_tokens =
      static_cast<int>(line.integer("--max-tokens", std::max(options.max_tokens, options.min_tokens), 1, kMostTokens));
  if (options.min_tokens > options.max_tokens) {
    fail("--min-tokens {} is more than --max-tokens {}", options.min_tokens, options.max_tokens);
  }
  return options;
}

ExitStatus caption(const CommandLine& line) {
  const CaptionOptions options = caption_options(line);
  const EngineOptions engine = engine_options(line);
  std::optional<Captioner> captioner;
  const PictureTask task{
      .kind = TaskKind::kCaption,
      .settings = fmt::format("{} {} {} {}", options.beams, options.min_tokens, options.max_tokens, options.prompt),
      .batch = static_cast<size_t>(line.integer("--batch", kDefaultBatch, 1, 256)),
      .open =
          [&] {
            captioner.emplace(Model::load(line.text("--model", Captioner::kDefaultModel)), engine);
            return std::vector<std::string>{};
          },
      .answer =
          [&](std::span<const Picture> pictures) {
            std::vector<Findings> findings;
            for (std::string& text : captioner->caption(pictures, options))
              findings.push_back({.caption = std::move(text)});
            return findings;
          },
  };
  return run_on_pictures(line, task);
}

Command describe() {
  const CaptionOptions defaults;
  return {.name = "caption",
          .summary = "Describe pictures in words",
          .options = with_picture_options(
              TaskKind::kCaption,
              {{"--model", "MODEL",
                fmt::format("A BLIP checkpoint's folder, engine or Hugging Face id (default {})",
                            Captioner::kDefaultModel)},
               {"--prompt", "TEXT", "The caption's first words"},
               {"--beams", "N", "Keep this many captions in the running (default 1: always the likeliest token)"},
               {"--max-tokens", "N",
                fmt::format("The most tokens after the prompt (default {}, or --min-tokens if that is more)",
                            defaults.max_tokens)},
               {"--min-tokens", "N", "The fewest tokens after the prompt"},
               {"--batch", "N", fmt::format("Pictures to run at once (default {})", kDefaultBatch)}}),
          .examples = {"pliant caption photo.jpg",
                       R"(pliant caption photos/ --prompt "a picture of" --beams 3 --jsonl captions.jsonl)"},
          .run = caption};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
