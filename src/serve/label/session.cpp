#include "serve/label/session.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "formats/zip.h"
#include "tasks/json_text.h"
#include "tasks/label/export.h"
#include "tasks/segment/prompts.h"

namespace pliant::serve {
namespace {

/// A browser opens few connections, so a request that waits for the encoder does not hold one for long.
constexpr std::chrono::milliseconds kPatience{500};
constexpr int kLongestViewSide = 4096;
constexpr size_t kMostNotes = 8;
/// BLIP was tuned with this start. Without it, the large model often begins with a word that does not exist.
constexpr std::string_view kCaptionStart = "a picture of ";

std::string query(const Request& request, std::string_view name) {
  return std::string(request.query_value(name).value_or(""));
}

/// Names travel like this, because they need not be UTF-8.
std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    const bool is_plain = std::isalnum(byte) != 0 || byte == '.' || byte == '_' || byte == '-' || byte == '/';
    encoded += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

template <typename Items, typename Write>
std::string json_list(const Items& items, const Write& write) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + write(item);
  return "[" + text + "]";
}

std::string strings_json(const std::vector<std::string>& texts) { return json_list(texts, json_string); }

std::string key_json(const std::string& name) { return '"' + percent_encoded(name) + '"'; }

std::string parts_json(const std::vector<Outline>& parts) {
  return json_list(parts, [](const Outline& part) {
    return json_list(part, [](Place at) { return "[" + json_number(at.x, 2) + "," + json_number(at.y, 2) + "]"; });
  });
}

}  // namespace

LabelSession::LabelSession(LabelFolder& folder, LabelSettings settings)
    : folder_(folder),
      settings_(std::move(settings)),
      survey_(folder),
      pictures_(folder),
      outliner_(folder, pictures_, settings_.open_segmenter),
      detector_(settings_.open_detector),
      captioner_(settings_.open_captioner) {}

void LabelSession::add_routes(Router& router) {
  const auto add = [&](const char* method, const char* path, Response (LabelSession::*answer)(const Request&)) {
    router.add({.method = method, .path = path, .handler = [this, answer](const Request& request) {
                  Response response = (this->*answer)(request);
                  response.headers.emplace_back("Cache-Control", "no-store");
                  response.headers.emplace_back("Cross-Origin-Resource-Policy", "same-origin");
                  return response;
                }});
  };
  add("GET", "/api/folder", &LabelSession::list);
  add("GET", "/api/glance", &LabelSession::glance);
  add("GET", "/api/survey", &LabelSession::survey);
  add("GET", "/api/view", &LabelSession::view);
  add("GET", "/api/labels", &LabelSession::read);
  add("PUT", "/api/labels", &LabelSession::save);
  add("POST", "/api/prepare", &LabelSession::prepare);
  add("POST", "/api/outline", &LabelSession::outline);
  add("POST", "/api/detect", &LabelSession::detect);
  add("POST", "/api/caption", &LabelSession::caption);
  add("POST", "/api/export", &LabelSession::export_labels);
}

// A page that was left open may outlive its server, and the next one on that port may have another folder with
// pictures of the same names.
std::string LabelSession::picture_of(const Request& request) const {
  if (const auto meant = request.query_value("folder"); meant && *meant != folder_.path()) {
    fail_with(410, "this page is for {}, but pliant now serves {}", *meant, folder_.path());
  }
  std::string picture = query(request, "picture");
  if (!folder_.has(picture)) fail_with(404, "the folder has no picture '{}'", picture);
  return picture;
}

Response LabelSession::list(const Request& /*request*/) {
  folder_.rescan();
  return json_response(fmt::format(R"({{"folder":{},"classes":{},"pictures":{}}})", key_json(folder_.path()),
                                   strings_json(settings_.classes), json_list(folder_.pictures(), key_json)));
}

Response LabelSession::glance(const Request& /*request*/) {
  return json_response(json_list(survey_.glance(), key_json));
}

Response LabelSession::survey(const Request& /*request*/) {
  std::vector<std::string> states;
  std::map<std::string, int64_t> uses;
  for (const LabelSummary& summary : survey_.take()) {
    if (!summary.has_file && summary.is_readable) continue;
    states.push_back(fmt::format(R"(["{}",{}])", percent_encoded(summary.picture),
                                 summary.is_readable ? std::to_string(summary.labels.size()) : R"("unreadable")"));
    for (const std::string& label : summary.labels) ++uses[label];
  }
  return json_response(fmt::format(
      R"({{"states":[{}],"labels":{}}})", join(states, ","),
      json_list(uses, [](const auto& use) { return fmt::format("[{},{}]", json_string(use.first), use.second); })));
}

Response LabelSession::view(const Request& request) {
  const std::string name = picture_of(request);
  const std::string side_text = query(request, "side");
  int side = 0;
  std::from_chars(side_text.data(), side_text.data() + side_text.size(), side);
  if (side < 1 || side > kLongestViewSide) fail("side must be from 1 to {}, not '{}'", kLongestViewSide, side_text);
  const std::string stamp = folder_.picture_stamp(name);
  const std::shared_ptr<const Picture> picture = pictures_.get(name);
  const std::vector<Prompt> region =
      fit_prompts(parse_prompts(query(request, "region"), ""), picture->width(), picture->height());
  PictureView view = view_of(*picture, region.empty() ? std::nullopt : region[0].box, side);
  return {.content_type = std::move(view.content_type),
          .body = std::move(view.bytes),
          .headers = {{"Picture-Width", std::to_string(picture->width())},
                      {"Picture-Height", std::to_string(picture->height())},
                      {"Picture-Stamp", stamp}}};
}

Response LabelSession::read(const Request& request) {
  const std::string picture = picture_of(request);
  const StoredLabels stored = folder_.read_fitted(picture);
  const bool is_known = request.query_value("unless") == stored.version;
  return json_response(fmt::format(R"({{"file":{},"version":{},"problem":{},"stamp":{},"labels":{}}})",
                                   json_string(stored.file), json_string(stored.version), json_string(stored.problem),
                                   json_string(folder_.picture_stamp(picture)),
                                   is_known ? "null" : labels_for_page(stored.labels)));
}

Response LabelSession::save(const Request& request) {
  const std::string picture = picture_of(request);
  const auto version = folder_.save(picture, labels_from_page(request.body), query(request, "version"));
  if (!version) fail_with(409, "the labels of {} have changed since they were read", picture);
  return json_response(fmt::format(R"({{"version":{}}})", json_string(*version)));
}

Response LabelSession::prepare(const Request& request) {
  const bool waits = request.query_value("wait").has_value();
  const Readiness readiness = outliner_.look_at(picture_of(request), waits ? kPatience : std::chrono::milliseconds(0));
  return json_response(
      fmt::format(R"({{"state":"{}","problem":{}}})", readiness.state, json_string(readiness.problem)));
}

Response LabelSession::outline(const Request& request) {
  const std::string picture = picture_of(request);
  const std::vector<Prompt> prompts = parse_prompts(query(request, "box"), query(request, "points"));
  if (prompts.size() != 1) fail("expected the box or the points of one object, but found {}", prompts.size());
  return json_response(fmt::format(R"({{"parts":{}}})", parts_json(outliner_.outline(picture, prompts)[0])));
}

Response LabelSession::detect(const Request& request) {
  const std::string picture = picture_of(request);
  std::vector<Detection> found = detector_.get().detect(*pictures_.get(picture), settings_.detecting);
  std::erase_if(found, [](const Detection& one) { return one.box.x2 <= one.box.x1 || one.box.y2 <= one.box.y1; });
  std::vector<Prompt> prompts;
  for (const Detection& one : found) prompts.push_back({.box = one.box});
  std::vector<std::vector<Outline>> parts(found.size());
  if (request.query_value("outlines") && !found.empty()) parts = outliner_.outline(picture, prompts);

  std::vector<std::string> objects;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [x1, y1, x2, y2] = found[i].box;
    objects.push_back(fmt::format(R"({{"label":{},"score":{},"box":[[{},{}],[{},{}]],"parts":{}}})",
                                  json_string(found[i].label), json_number(found[i].score, 3), json_number(x1, 2),
                                  json_number(y1, 2), json_number(x2, 2), json_number(y2, 2), parts_json(parts[i])));
  }
  return json_response(fmt::format(R"({{"objects":[{}]}})", join(objects, ",")));
}

Response LabelSession::caption(const Request& request) {
  const std::string picture = picture_of(request);
  std::string text = captioner_.get().caption(*pictures_.get(picture), {.prompt = std::string(kCaptionStart)});
  if (text.starts_with(kCaptionStart)) text.erase(0, kCaptionStart.size());
  return json_response(fmt::format(R"({{"caption":{}}})", json_string(text)));
}

Response LabelSession::export_labels(const Request& request) {
  static const std::map<std::string, ExportedFiles (LabelExport::*)() const> archives{
      {"captions", &LabelExport::captions},
      {"voc", &LabelExport::voc},
      {"yolo", &LabelExport::yolo_boxes},
      {"yolo-seg", &LabelExport::yolo_polygons}};
  const std::string format = query(request, "format");
  if (format != "coco" && !archives.contains(format)) fail("there is no export format '{}'", format);
  folder_.rescan();
  const LabelExport labels(folder_, settings_.classes);
  Response response = format == "coco" ? json_response(labels.coco())
                                       : Response{.content_type = "application/zip",
                                                  .body = zip_bytes("the archive", (labels.*archives.at(format))())};
  std::vector<std::string> notes;
  for (const std::string& problem : labels.problems()) notes.push_back("left out a picture: " + problem);
  notes.insert(notes.end(), labels.notes().begin(), labels.notes().end());
  if (const size_t count = notes.size(); count > kMostNotes) {
    notes.resize(kMostNotes);
    notes.push_back(fmt::format("and {} more, which an export from the command line lists", count - kMostNotes));
  }
  for (std::string& note : notes) note.resize(std::min<size_t>(note.size(), 400));
  response.headers = {{"Export-Summary", labels.summary()}, {"Export-Notes", percent_encoded(strings_json(notes))}};
  return response;
}

}  // namespace pliant::serve
