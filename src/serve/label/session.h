#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pliant/caption.h"
#include "pliant/detect.h"
#include "serve/http/router.h"
#include "serve/label/outliner.h"
#include "tasks/label/survey.h"

namespace pliant::serve {

struct LabelSettings {
  /// Each is called when its model is first needed.
  std::function<Segmenter()> open_segmenter;
  std::function<Detector()> open_detector;
  std::function<Captioner()> open_captioner;
  DetectOptions detecting;
  /// Names to offer, and their order in exports.
  std::vector<std::string> classes;
};

/// What the labelling page asks of the server. web/api.js is the other side. These routes are not a public interface.
class LabelSession {
 public:
  LabelSession(LabelFolder& folder, LabelSettings settings);

  /// The session must outlive the router.
  void add_routes(Router& router);

 private:
  Response list(const Request& request);
  Response glance(const Request& request);
  Response survey(const Request& request);
  Response view(const Request& request);
  Response read(const Request& request);
  Response save(const Request& request);
  Response prepare(const Request& request);
  Response outline(const Request& request);
  Response detect(const Request& request);
  Response caption(const Request& request);
  Response export_labels(const Request& request);

  /// Throws a 404 unless the request names a picture of the folder.
  std::string picture_of(const Request& request) const;

  LabelFolder& folder_;
  LabelSettings settings_;
  LabelSurvey survey_;
  DecodedPictures pictures_;
  Outliner outliner_;
  Lazy<Detector> detector_;
  Lazy<Captioner> captioner_;
};

}  // namespace pliant::serve
