// The bodies of the server's requests, and the label files that it serves. They go straight to their readers, with no
// socket.
#include "fuzz/target.h"
#include "serve/grpc/inference_messages.h"
#include "serve/http/inflate.h"
#include "serve/kserve/http_inference.h"
#include "serve/tasks/arguments.h"
#include "tasks/detect/labels.h"
#include "tasks/label/labels.h"
#include "tasks/segment/prompts.h"

namespace pliant::fuzz {
namespace {

/// A NUL stands between the JSON and the binary tensors, in place of the header that gives the JSON's length.
void http_inference(std::string_view bytes) {
  std::string body = bytes.starts_with('\x1F') ? serve::inflated(bytes, "gzip", 1 << 16) : std::string(bytes);
  const size_t json_bytes = std::min(body.find('\0'), body.size());
  body.erase(json_bytes, 1);
  serve::AnswerFormat format;
  for (const auto& [name, tensor] : serve::read_inference(std::move(body), json_bytes, format).inputs) touch(tensor);
}

void grpc_inference(std::string_view bytes) {
  std::string id;
  for (const auto& [name, tensor] : serve::read_infer_request(bytes, nullptr, id).inputs) touch(tensor);
}

void task_request(std::string_view bytes) {
  const serve::TaskSignature signature{.parameters = {{"boxes"}, {"points"}, {"everything"}, {"grid"}, {"threshold"}}};
  const serve::TaskArguments arguments({.body = std::string(bytes)}, signature);
  arguments.flag("everything");
  arguments.integer("grid", 1, 32);
  arguments.fraction("threshold");
  fit_prompts(parse_prompts(arguments.text("boxes"), arguments.text("points")), 640, 480);
}

/// A list of classes, or a picture's labels. Those must come back unchanged from the page and from their file.
void label_file(std::string_view text) {
  refuses([&] { detect::parse_labels(text, "classes"); });
  refuses([&] { label_file_text(labels_from_page(text), ""); });
  Labels labels = parse_label_file(text, "a.json");
  for (const LabelShape& shape : labels.shapes) is_difficult(shape);
  labels.width = labels.height = 100;
  const bool is_refused = refuses([&] {
    Labels edited = labels_from_page(labels_for_page(labels));
    edited.picture = labels.picture;
    const Labels saved = parse_label_file(label_file_text(edited, text), "a.json");
    if (saved != labels) throw std::logic_error("saving changed the labels");
  });
  if (is_refused) throw std::logic_error("labels that were read cannot be saved");
}

}  // namespace

std::vector<Target> request_targets() {
  return {{"http", http_inference}, {"grpc", grpc_inference, true}, {"task", task_request}, {"labels", label_file}};
}

}  // namespace pliant::fuzz
