#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

// The part of Python that configs are written in: assignments of literals, dict(...), earlier names, subscripts and
// arithmetic. Nothing is run. A value that needs more is kept as a mark, which matters only to someone who reads it.
namespace pliant::mmcv {

/// Gives the settings that the value of `_base_` names.
using BaseLoader = std::function<nlohmann::json(const nlohmann::json& names)>;

/// The variables that `source` assigns, as an object. `base` receives what `load_base` gave, with the changes that
/// `source` makes to it. `file` is for messages. Throws for statements other than assignments and imports.
nlohmann::json python_variables(std::string_view source, const std::string& file, const BaseLoader& load_base,
                                nlohmann::json& base);

/// One value, such as {0: 'person'}. Keys become strings, and tuples arrays.
nlohmann::json python_value(std::string_view source, const std::string& file);

/// Whether this is the mark of a value that only Python can work out.
bool needs_python(const nlohmann::json& value);
/// Throws if there is such a mark anywhere in `value`. The message says how to dump the config as JSON.
void require_readable(const nlohmann::json& value);
/// That advice by itself.
std::string how_to_dump(const std::string& file);

}  // namespace pliant::mmcv
