#include <filesystem>
#include <mutex>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/unicode.h"
#include "formats/hub/repository.h"
#include "formats/identify.h"
#include "graph/model_data.h"
#include "models/blip/blip.h"
#include "pliant/caption.h"
#include "tasks/caption/blip_session.h"
#include "tasks/caption/word_piece.h"
#include "tasks/picture/feed.h"

namespace pliant {
namespace {

constexpr Normalisation kClipNormalisation{.mean = {0.48145466F, 0.4578275F, 0.40821073F},
                                           .deviation = {0.26862954F, 0.26130258F, 0.27577711F}};

const ModelData& blip_of(const Model& model) {
  const ModelData& data = *model.data();
  const auto family = data.assets.find("family");
  if (family != data.assets.end() && family->second == "blip") return data;
  fail("captioning needs a BLIP checkpoint, such as {}, but {} is {}", Captioner::kDefaultModel, data.source,
       family == data.assets.end() ? "a plain graph" : fmt::format("a '{}' model", family->second));
}

std::string how_to_get_vocabulary(const std::string& source) {
  constexpr const char* kFiles = "tokenizer.json or vocab.txt";
  if (!path_exists(source) && hub::is_id(source)) {
    const hub::Settings settings = hub::Settings::from_environment();
    return fmt::format("there is no {} in {}, and {}", kFiles, hub::Repository(source, settings).snapshot_folder(),
                       settings.offline ? "the hub was not asked, since HF_HUB_OFFLINE is set" : "the hub gave none");
  }
  if (std::filesystem::is_regular_file(source) && identify(MappedFile::open(source)->bytes()) == FileKind::kEngine) {
    return fmt::format("build it again from a checkpoint whose folder has its {}", kFiles);
  }
  const std::filesystem::path path = std::filesystem::absolute(source);
  return fmt::format("put its {} in {}", kFiles, (is_folder(source) ? path : path.parent_path()).string());
}

WordPiece tokenizer_of(const ModelData& data) {
  if (!data.assets.contains("tokenizer.json") && !data.assets.contains("vocab.txt")) {
    fail("{} has no vocabulary: {}", data.source, how_to_get_vocabulary(data.source));
  }
  return WordPiece(data.assets);
}

FeedRecipe recipe_of(const ModelData& data) {
  constexpr int64_t kBilinear = 2;  // as Pillow numbers its filters
  constexpr int64_t kBicubic = 3;
  const Config config = image_processor_config(data.assets);
  const bool is_cubic = config.integer("resample", kBicubic, kBilinear, kBicubic) == kBicubic;
  return {is_cubic ? Resampling::kTorchBicubic : Resampling::kTorchBilinear,
          Normalisation::from(config, kClipNormalisation)};
}

int64_t token_named(const ModelData& data, const std::string& key, int64_t fallback) {
  const Config config(data.assets.contains("config.json") ? data.assets.at("config.json") : "{}", "config.json");
  return config.integer("text_config." + key, fallback, 0, blip::vocabulary_size(data.graph("decoder")) - 1);
}

}  // namespace

struct Captioner::State {
  State(const Model& model, const EngineOptions& options)
      : tokenizer(tokenizer_of(blip_of(model))),
        first_token(token_named(*model.data(), "bos_token_id", 30522)),
        stop_token(token_named(*model.data(), "sep_token_id", 102)),
        positions(blip::position_count(model.data()->graph("decoder"))),
        side(static_cast<int>(blip::image_size(model.data()->graph("encoder")))),
        session(model, options),
        feed(session.encoder(), recipe_of(*model.data())) {}

  SearchRules rules_for(const CaptionOptions& options) const {
    if (options.beams < 1 || options.beams > CaptionOptions::kMostBeams) {
      fail("the number of beams must be from 1 to {}, not {}", CaptionOptions::kMostBeams, options.beams);
    }
    if (options.max_tokens < 1 || options.min_tokens < 0 || options.min_tokens > options.max_tokens) {
      fail("a caption cannot have at least {} and at most {} tokens", options.min_tokens, options.max_tokens);
    }
    require_utf8(options.prompt, "the prompt");
    Tokens start = tokenizer.encode(options.prompt);
    if (std::ssize(start) + options.max_tokens > positions) {
      fail("this model writes captions of up to {} tokens, but the prompt has {} and {} more may follow", positions,
           start.size(), options.max_tokens);
    }
    start.insert(start.begin(), first_token);
    return {std::move(start), stop_token, static_cast<size_t>(options.beams), static_cast<size_t>(options.min_tokens),
            static_cast<size_t>(options.max_tokens)};
  }

  WordPiece tokenizer;
  int64_t first_token;
  int64_t stop_token;
  int64_t positions;
  int side;
  std::mutex mutex;
  BlipSession session;
  PictureFeed feed;
};

Captioner::Captioner(const Model& model, const EngineOptions& options)
    : state_(std::make_shared<State>(model, options)) {}

std::string Captioner::caption(const Picture& picture, const CaptionOptions& options) const {
  return caption({&picture, 1}, options)[0];
}

std::vector<std::string> Captioner::caption(std::span<const Picture> pictures, const CaptionOptions& options) const {
  const SearchRules rules = state_->rules_for(options);
  if (pictures.empty()) return {};
  log(LogLevel::kInfo, "encoder call: {} pictures on {}", pictures.size(), state_->session.encoder().device());
  const Tensor pixel_values =
      state_->feed(pictures, std::vector(pictures.size(), Placement{state_->side, state_->side}));
  const std::lock_guard lock(state_->mutex);
  state_->session.begin(pixel_values, options.beams, std::ssize(rules.start) + options.max_tokens - 1);
  std::vector<std::string> captions;
  for (const Tokens& tokens : search(state_->session, pictures.size(), rules)) {
    captions.push_back(state_->tokenizer.decode(tokens));
  }
  return captions;
}

}  // namespace pliant
