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

/// A list of {"label", "score", "area", "box", "rle"}, as far as each object has them.
std::string json_objects(const std::vector<FoundObject>& objects);
/// COCO's {"size", "counts"}.
std::string json_rle(const Mask& mask);

}  // namespace pliant
