#pragma once

#include <string>

#include "pliant/picture.h"
#include "tasks/folder/findings.h"

// Findings as they are printed and drawn.
namespace pliant {

/// Both end in a newline.
std::string findings_as_text(TaskKind kind, const Findings& findings);
std::string findings_as_json(TaskKind kind, const Findings& findings);

/// Masks, labelled boxes and the caption, as far as there are any.
Picture draw_findings(Picture picture, const Findings& findings);

/// In quotes. File names need not be valid UTF-8, so stray bytes become U+FFFD.
std::string json_string(std::string_view text);
/// Rounded, and as short as it can be.
std::string json_number(double value, int decimals);
/// A list of {"label", "score", "area", "box", "rle"}, as far as each object has them.
std::string json_objects(const std::vector<FoundObject>& objects);
/// COCO's {"size", "counts"}.
std::string json_rle(const Mask& mask);

}  // namespace pliant
