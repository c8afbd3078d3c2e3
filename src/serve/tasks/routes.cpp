#include "serve/tasks/routes.h"

#include "base/fail.h"
#include "formats/hub/download.h"
#include "tasks/folder/describe.h"
#include "tasks/json_text.h"
#include "tasks/segment/prompts.h"

namespace pliant::serve {
namespace {

// These bound the memory and the time that requests can ask for.
constexpr int kWorkers = 2;
constexpr size_t kMostObjects = 256;
constexpr size_t kMostPoints = 64;
constexpr int kLargestGrid = 32;
constexpr int kMostBeams = 8;
constexpr int kMostTokens = 256;

constexpr const char* kFraction = R"("type":"number","minimum":0,"maximum":1)";

std::string whole(int least, int most) {
  return fmt::format(R"("type":"integer","minimum":{},"maximum":{})", least, most);
}

std::vector<Parameter> prompt_parameters() {
  return {{"boxes", R"("type":"array")", "A box around each object: [[x1, y1, x2, y2], ...], in pixels"},
          {"points", R"("type":"array")",
           "Clicks on one object, [[x, y], ...], or a list of such lists for several. [x, y, 0] marks the background"},
          {"everything", R"("type":"boolean")", "Find all objects, from a grid of clicks"},
          {"grid", whole(1, kLargestGrid), "With everything: clicks along each side"}};
}

void add_schemas(Router& router) {
  const std::string box = R"("box":{"type":"array","items":{"type":"number"},"minItems":4,"maxItems":4,
      "description":"x1, y1, x2, y2, in pixels of the upright picture"})";
  const std::string size = R"("width":{"type":"integer"},"height":{"type":"integer"})";
  const std::string embedding =
      size + R"(,"embedding":{"type":"string","description":"The SHA-256 of the picture's file"})";
  const auto add = [&](const char* name, const char* required, const std::string& properties) {
    router.add_schema(name,
                      fmt::format(R"({{"type":"object","required":[{}],"properties":{{{}}}}})", required, properties));
  };
  add("Mask", R"("score","area","box","rle")", box + R"(,"score":{"type":"number"},"area":{"type":"integer"},
      "rle":{"type":"object","description":"COCO's compressed run lengths","required":["size","counts"],
             "properties":{"size":{"type":"array","items":{"type":"integer"}},"counts":{"type":"string"}}})");
  add("Detection", R"("label","score","box")", box + R"(,"label":{"type":"string"},"score":{"type":"number"})");
  add("Embedding", R"("embedding","width","height")", embedding);
  add("Masks", R"("embedding","width","height","masks")",
      embedding + R"(,"masks":{"type":"array","items":{"$ref":"#/components/schemas/Mask"}})");
  add("Detections", R"("width","height","objects")",
      size + R"(,"objects":{"type":"array","items":{"$ref":"#/components/schemas/Detection"}})");
  add("Caption", R"("caption")", R"("caption":{"type":"string"})");
}

template <typename Task>
const Task& required(const std::optional<Task>& task, std::string_view option) {
  if (!task) fail_with(404, "this route needs a model: start the server with {} MODEL", option);
  return *task;
}

std::vector<Prompt> prompts_of(const TaskArguments& arguments) {
  const bool is_prompted = !arguments.text("boxes").empty() || !arguments.text("points").empty();
  if (is_prompted == arguments.flag("everything"))
    fail("say what to segment: either with boxes or points, or with everything");
  if (is_prompted && arguments.has("grid")) fail("grid has a meaning only with everything");
  std::vector<Prompt> prompts = parse_prompts(arguments.text("boxes"), arguments.text("points"));
  if (prompts.size() > kMostObjects)
    fail("a request may have {} objects, and this one has {}", kMostObjects, prompts.size());
  for (const Prompt& prompt : prompts) {
    if (prompt.points.size() > kMostPoints)
      fail("an object may have {} points, and one has {}", kMostPoints, prompt.points.size());
  }
  return prompts;
}

std::string members_of(const std::string& id, const EncodedPicture& picture) {
  return fmt::format(R"("embedding":"{}","width":{},"height":{})", id, picture.width, picture.height);
}

}  // namespace

TaskRoutes::TaskRoutes(const TaskSettings& settings, Health& health)
    : settings_(settings),
      health_(health),
      embeddings_(settings_.embedding_bytes),
      picture_workers_(kWorkers, settings_.max_waiting),
      prompt_workers_(kWorkers, settings_.max_waiting) {}

void TaskRoutes::start(TaskModels models) {
  models_ = std::move(models);
  is_started_ = true;
}

void TaskRoutes::add_routes(Router& router) {
  add_schemas(router);
  add(router, "/v1/segment",
      {.id = "segment",
       .summary = "The masks of objects in a picture, whose embedding is kept",
       .parameters = prompt_parameters(),
       .answer = "Masks"},
      &TaskRoutes::segment);
  add(router, "/v1/embeddings",
      {.id = "embed", .summary = "Encode a picture, and keep its embedding for prompts", .answer = "Embedding"},
      &TaskRoutes::embed);
  add(router, "/v1/embeddings/{embedding}/segment",
      {.id = "segmentEmbedding",
       .summary = "The masks of objects in a picture that was sent before; 404 once its embedding has been dropped",
       .takes_picture = false,
       .parameters = prompt_parameters(),
       .answer = "Masks"},
      &TaskRoutes::segment);
  add(router, "/v1/detect",
      {.id = "detect",
       .summary = "The boxes and classes of objects in a picture, the best first",
       .parameters = {{"threshold", kFraction, "Keep the objects that score more than this"},
                      {"iou", kFraction, "Drop an object that overlaps a better one of its class by more than this"},
                      {"max_objects", whole(1, INT32_MAX), "Keep only this many"}},
       .answer = "Detections"},
      &TaskRoutes::detect);
  add(router, "/v1/caption",
      {.id = "caption",
       .summary = "A picture in words",
       .parameters = {{"prompt", R"("type":"string")", "The caption's first words"},
                      {"beams", whole(1, kMostBeams), "Keep this many captions in the running"},
                      {"min_tokens", whole(0, kMostTokens), "The fewest tokens after the prompt"},
                      {"max_tokens", whole(1, kMostTokens), "The most tokens after the prompt"}},
       .answer = "Caption"},
      &TaskRoutes::caption);
}

void TaskRoutes::add(Router& router, const std::string& path, const TaskSignature& signature, Answer answer) {
  using Clock = std::chrono::steady_clock;
  const auto work = [this, signature, answer](Request request, Clock::time_point arrival) {
    try {
      if (!is_started_) fail_with(503, "the server is still loading its models");
      if (Clock::now() - arrival > settings_.max_wait) {
        fail_with(503, "the server is busy: the request waited more than {} ms", settings_.max_wait.count() / 1000);
      }
      const TaskArguments arguments(std::move(request), signature);
      return json_response(health_.watch([&] { return (this->*answer)(arguments); }));
    } catch (...) {
      return error_response(std::current_exception());
    }
  };
  WorkerPool& workers = signature.takes_picture ? picture_workers_ : prompt_workers_;
  router.add({.method = "POST",
              .path = path,
              .operation = signature.operation(),
              .quick_handler = [&workers, work](Request request, Reply reply) {
                workers.post([work, request = std::move(request), reply = std::move(reply),
                              arrival = Clock::now()]() mutable { reply(work(std::move(request), arrival)); });
              }});
}

std::string TaskRoutes::embed(const TaskArguments& arguments) {
  const Segmenter& segmenter = required(models_.segmenter, "--segmenter");
  const std::string id = hub::sha256_of(arguments.picture());
  const auto encoded =
      embeddings_.find_or_encode(id, [&] { return segmenter.encode(Picture::decode(arguments.picture())); });
  return "{" + members_of(id, *encoded) + "}";
}

std::string TaskRoutes::segment(const TaskArguments& arguments) {
  const Segmenter& segmenter = required(models_.segmenter, "--segmenter");
  const std::vector<Prompt> prompts = prompts_of(arguments);
  const EverythingOptions everything{.grid = arguments.integer("grid", 1, kLargestGrid).value_or(kLargestGrid)};
  const bool has_picture = !arguments.picture().empty();
  const std::string id = has_picture ? hub::sha256_of(arguments.picture()) : arguments.embedding();
  const auto encode = [&] {
    const Picture picture = Picture::decode(arguments.picture());
    fit_prompts(prompts, picture.width(), picture.height());  // a wrong prompt should not cost an encoding
    return segmenter.encode(picture);
  };
  const EmbeddingCache::Embedding encoded = has_picture ? embeddings_.find_or_encode(id, encode) : embeddings_.find(id);
  if (!encoded) fail_with(404, "the embedding '{:.64}' is not kept, or no longer: send the picture again", id);

  std::vector<FoundObject> objects;
  for (Mask& mask : arguments.flag("everything") ? segmenter.everything(*encoded, everything)
                                                 : segmenter.segment(*encoded, prompts)) {
    objects.push_back(object_of(std::move(mask)));
  }
  return fmt::format(R"({{{},"masks":{}}})", members_of(id, *encoded), json_objects(objects));
}

std::string TaskRoutes::detect(const TaskArguments& arguments) {
  const Detector& detector = required(models_.detector, "--detector");
  const DetectOptions options{.threshold = arguments.fraction("threshold"),
                              .iou = arguments.fraction("iou"),
                              .max_objects = arguments.integer("max_objects", 1, INT32_MAX)};
  const Picture picture = Picture::decode(arguments.picture());
  std::vector<FoundObject> objects;
  for (const Detection& found : detector.detect(picture, options)) {
    objects.push_back({.label = found.label, .score = found.score, .box = found.box});
  }
  return fmt::format(R"({{"width":{},"height":{},"objects":{}}})", picture.width(), picture.height(),
                     json_objects(objects));
}

std::string TaskRoutes::caption(const TaskArguments& arguments) {
  const Captioner& captioner = required(models_.captioner, "--captioner");
  CaptionOptions options{.prompt = arguments.text("prompt")};
  options.beams = arguments.integer("beams", 1, kMostBeams).value_or(options.beams);
  options.min_tokens = arguments.integer("min_tokens", 0, kMostTokens).value_or(options.min_tokens);
  options.max_tokens =
      arguments.integer("max_tokens", 1, kMostTokens).value_or(std::max(options.max_tokens, options.min_tokens));
  return fmt::format(R"({{"caption":{}}})",
                     json_string(captioner.caption(Picture::decode(arguments.picture()), options)));
}

}  // namespace pliant::serve
