#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/folder/findings.h"

// A picture's labels, and their JSON: in AnyLabeling's and LabelMe's files, and on the way to and from the page.
namespace pliant {

struct LabelShape {
  std::string label;
  /// "polygon", "rectangle", "circle", "line", "linestrip", "point", or another program's own.
  std::string type = "polygon";
  Outline points;
  /// Shapes with the same group and label are parts of one object.
  std::optional<int64_t> group;
  std::string text;
  /// The keys that pliant does not edit, as the text of a JSON object, or nothing. As text they pass through the page
  /// unharmed, where a large whole number would lose digits.
  std::string rest;
  bool operator==(const LabelShape&) const = default;
};

struct Labels {
  std::vector<LabelShape> shapes;
  std::string caption;
  /// The picture's name, without its folder, and its size. Empty and 0 where the file does not say.
  std::string picture;
  int width = 0;
  int height = 0;
  bool operator==(const Labels&) const = default;
};

/// Whether the shape has `"difficult": true`, among its own keys or its flags.
bool is_difficult(const LabelShape& shape);

/// Scales the shapes to a picture of this size, and says whether that moved them. Throws, naming `name`, and changes
/// nothing if they were drawn on a picture of other proportions: it may have been turned, cut or squeezed.
bool fit_to_picture(Labels& labels, int width, int height, const std::string& name);

/// Throws, naming `name` and the fault, unless `text` is a label file.
Labels parse_label_file(std::string_view text, const std::string& name);
/// `earlier` is the file that this one replaces, or nothing. Its other keys are kept, in their order.
std::string label_file_text(const Labels& labels, std::string_view earlier);

/// {"shapes": [{"label", "type", "points", "group", "text", "rest"}], "caption", "width", "height"}
std::string labels_for_page(const Labels& labels);
Labels labels_from_page(std::string_view text);

}  // namespace pliant
