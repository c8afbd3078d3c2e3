#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/model_data.h"

namespace pliant::detect {

/// Class names from any of the forms that `read_labels` takes. `name` is for messages.
std::vector<std::string> parse_labels(std::string_view text, const std::string& name);

/// A form that `parse_labels` reads back exactly.
std::string labels_text(const std::vector<std::string>& labels);

/// The names that came with a model. Empty if none did.
std::vector<std::string> own_labels(const ModelData& model);

/// COCO's 80 classes, or the 91 slots of its category ids. Empty for another count.
std::vector<std::string> coco_labels(int64_t count);

}  // namespace pliant::detect
