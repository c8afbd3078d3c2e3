#include "tasks/detect/labels.h"

#include <yaml-cpp/yaml.h>

#include <cctype>
#include <nlohmann/json.hpp>
#include <span>

#include "base/fail.h"
#include "base/file.h"
#include "base/lines.h"
#include "base/parse_number.h"
#include "base/text.h"
#include "formats/config.h"
#include "formats/identify.h"
#include "formats/mmcv/python_values.h"
#include "models/detector_files.h"
#include "pliant/detect.h"
#include "tasks/detect/label_table.h"

namespace pliant {
namespace detect {
namespace {

using nlohmann::json;
using Labels = std::vector<std::string>;

constexpr size_t kMostClasses = 1 << 20;

/// By category id. The ids that COCO does not use are empty.
constexpr std::string_view kCoco =
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,parking meter,"
    "bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,handbag,tie,suitcase,frisbee,"
    "skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,"
    "cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"
    "refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,toothbrush";

std::string_view visible_part(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\r", "\n", "\x1A", "\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

Labels split_labels(std::string_view text, char separator) {
  Labels parts;
  for (const std::string_view part : split(text, separator)) parts.emplace_back(visible_part(part));
  return parts;
}

std::optional<size_t> index_of(std::string_view text) {
  size_t index = 0;
  return parse_number(text, index) == std::errc() && index < kMostClasses ? std::optional(index) : std::nullopt;
}

void put(Labels& labels, size_t index, std::string_view label) {
  labels.resize(std::max(labels.size(), index + 1));
  labels[index] =
      visible_part(label).empty() ? label : visible_part(label);  // a space is a class in a list of characters
}

/// A list of names, or a dict from numbers to names or from names to numbers.
Labels from_value(const json& value, const std::string& name) {
  for (const char* key : {"names", "id2label", "classes"}) {
    if (value.is_object() && value.contains(key) && value[key].is_structured()) return from_value(value[key], name);
  }
  Labels labels;
  for (const auto& [key, entry] : value.items()) {
    const bool is_backwards = value.is_object() && entry.is_number_integer();
    const std::optional<size_t> index = index_of(is_backwards ? entry.dump() : key);
    if (!index || (!is_backwards && !entry.is_string())) {
      fail("{} must hold a list of class names, or an object from class numbers to names", name);
    }
    put(labels, *index, is_backwards ? key : entry.get<std::string>());
  }
  return labels;
}

Labels from_yaml(const std::vector<std::string_view>& lines, const std::string& name) {
  std::string text;
  for (const std::string_view line : lines) text.append(line).push_back('\n');
  try {
    const YAML::Node names = YAML::Load(text)["names"];
    json value;
    for (const auto& entry : names) {
      const YAML::Node label = names.IsMap() ? entry.second : static_cast<const YAML::Node&>(entry);
      if (!label.IsScalar()) fail("in {}, entry {} of 'names' is not a name", name, value.size() + 1);
      (names.IsMap() ? value[entry.first.as<std::string>()] : value.emplace_back()) = label.Scalar();
    }
    return from_value(value, name);
  } catch (const YAML::Exception& error) {
    fail("{} is not valid YAML with a list of 'names': line {}: {}", name, error.mark.line + 1, error.msg);
  }
}

Labels from_table(const std::vector<TableRow>& rows, const std::string& name) {
  Labels labels;
  for (const TableRow& row : rows) {
    const std::optional<size_t> index = index_of(row.number);
    if (!index) fail("in {}, {:.20} is too large for a class's number", name, row.number);
    if (*index < labels.size() && !labels[*index].empty()) fail("{} names class {} twice", name, *index);
    put(labels, *index, row.name);
  }
  return labels;
}

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

/// A lone "#", or "#1", may be a class's name.
bool is_comment(std::string_view line) {
  return line.starts_with("# ") || (line.starts_with("//") && line.size() > 2) ||
         (line.starts_with("/*") && line.ends_with("*/"));
}

/// The names of lines such as "0: cat", if they all count up from `first`.
std::optional<Labels> without_numbers(std::span<const std::string> lines, size_t first, const char* separators) {
  Labels labels(first);
  for (const std::string_view line : lines) {
    const size_t end = line.find_first_of(separators);
    if (end == std::string_view::npos || index_of(line.substr(0, end)) != labels.size()) return std::nullopt;
    labels.emplace_back(visible_part(line.substr(end + 1)));
  }
  return labels;
}

Labels unnumbered(const Labels& lines) {
  const bool has_heading = lines.size() > 1 && lines[0].find(',') != std::string::npos;
  for (size_t skipped = 0; skipped <= (has_heading ? 1 : 0); ++skipped) {
    const std::span<const std::string> rows = std::span(lines).subspan(skipped);
    if (std::optional<Labels> labels = without_numbers(rows, 0, " \t:,")) return std::move(*labels);
    // A space will not do here: "1 euro" and "2 euros" are names.
    if (std::optional<Labels> labels = without_numbers(rows, 1, "\t:,")) return std::move(*labels);
  }
  return lines;
}

/// The inside of a Python list of strings, if that is what `text` is.
std::optional<Labels> as_quoted_list(const std::string& text) {
  try {
    return from_value(mmcv::python_value("[" + text + "\n]", ""), "");
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A name to a line, which may be quoted, follow its number or a dash, and end in a comma. A lone line is split at
/// commas or semicolons, and so are lines of quoted names.
Labels from_lines(const std::vector<std::string_view>& lines) {
  Labels labels;
  for (const std::string_view line : lines) labels.emplace_back(visible_part(line));
  std::erase_if(labels, [](const std::string& line) { return line.empty() || is_comment(line); });
  if (labels.empty()) return labels;
  const bool has_dashes = std::ranges::all_of(labels, [](const std::string& line) { return line.starts_with("- "); });
  const bool has_commas =
      std::all_of(labels.begin(), labels.end() - 1, [](const std::string& line) { return line.ends_with(','); });
  if (has_commas && is_quote(labels[0][0])) {
    if (std::optional<Labels> quoted = as_quoted_list(join(labels, "\n"))) return std::move(*quoted);
  }
  for (std::string& label : labels) {
    if (has_commas && label.ends_with(',')) label.pop_back();
    label = std::string(visible_part(std::string_view(label).substr(has_dashes ? 1 : 0)));
  }
  if (labels.size() == 1) labels = split_labels(labels[0], labels[0].find(';') != std::string::npos ? ';' : ',');
  std::erase(labels, "");
  if (labels.empty()) return labels;

  labels = unnumbered(labels);
  for (std::string& label : labels) {
    if (label.size() > 1 && is_quote(label.front()) && label.back() == label.front()) {
      label = label.substr(1, label.size() - 2);
    }
  }
  return labels;
}

/// The list, tuple or dict that follows any comments and a "name =". Empty if the text is none.
std::string_view bracketed_part(std::string_view text) {
  while (text.starts_with('#') || text.starts_with("//") || text.starts_with("/*")) {
    const bool is_block = text.starts_with("/*");
    const size_t end = is_block ? text.find("*/") : text.find_first_of("\r\n");
    // In a list of characters, "#" may well come before "[".
    if (end == std::string_view::npos || end == 1) return {};
    text = visible_part(text.substr(end + (is_block ? 2 : 0)));
  }
  const auto* name_end =
      std::ranges::find_if_not(text, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  if (const std::string_view rest = visible_part({name_end, text.end()});
      name_end != text.begin() && rest.starts_with("=")) {
    if (rest.find_first_of("\r\n") != 1) text = visible_part(rest.substr(1));
  }
  const std::string_view inside = text.starts_with('(') ? visible_part(text.substr(1)) : "";
  const bool is_tuple = !inside.empty() && is_quote(inside[0]) && text.ends_with(')');
  return text.starts_with('[') || text.starts_with('{') || is_tuple ? text : std::string_view();
}

/// Text copied from Markdown may come with the lines around its code block.
std::string_view without_fence(std::string_view text) {
  const size_t first_break = text.find_first_of("\r\n");
  if (!text.starts_with("```") || !text.ends_with("```") || first_break == std::string_view::npos) return text;
  return visible_part(text.substr(first_break, text.size() - first_break - 3));
}

/// Text copied from a page may be indented as a whole, which matters in YAML once its first line is trimmed.
std::string unindented(std::string_view text) {
  const std::vector<std::string_view> lines = lines_of(text);
  size_t margin = std::string_view::npos;
  for (const std::string_view line : lines) margin = std::min(margin, line.find_first_not_of(' '));
  std::string result;
  for (const std::string_view line : lines) result.append(line.substr(std::min(margin, line.size()))).push_back('\n');
  return result;
}

Labels parse_any_form(std::string_view text, const std::string& name) {
  if (const std::string_view value = bracketed_part(text); !value.empty()) {
    if (!json::accept(value, /*ignore_comments=*/true)) return from_value(mmcv::python_value(value, name), name);
    return from_value(parse_json_object(fmt::format("{{\"names\": {}\n}}", value), name), name);
  }
  const std::vector<std::string_view> lines = lines_of(text);
  const auto starts_names = [](std::string_view line) {
    return line.starts_with("names:") || line.starts_with("names :");
  };
  if (std::ranges::any_of(lines, starts_names)) return from_yaml(lines, name);
  if (extension_of(name) == "yaml" || extension_of(name) == "yml")
    fail("{} has no 'names:' that lists the classes", name);
  const std::optional<std::vector<TableRow>> table = read_label_table(lines);
  return table ? from_table(*table, name) : from_lines(lines);
}

}  // namespace

Labels parse_labels(std::string_view text, const std::string& name) {
  if (text.find('\0') != std::string_view::npos) fail_wrong_kind(name, text, "a list of class names");
  refuse_stand_in(name, text, "a list of class names");
  Labels labels = parse_any_form(without_fence(visible_part(unindented(text))), name);
  if (labels.empty()) fail("{} names no classes", name);
  for (size_t i = 0; i < labels.size(); ++i) {
    try {
      (void)json(labels[i]).dump();
    } catch (const json::type_error&) {
      fail("the name of class {} in {} is not UTF-8: save the file as UTF-8", i, name);
    }
  }
  return labels;
}

std::string labels_text(const Labels& labels) {
  return json(labels).dump(-1, ' ', false, json::error_handler_t::replace);
}

Labels own_labels(const ModelData& model) {
  const auto& assets = model.assets;
  for (const std::string& asset : {std::string(kLabelsAsset), metadata_asset("names")}) {
    if (assets.contains(asset)) return parse_labels(assets.at(asset), "the class names that come with " + model.source);
  }
  if (assets.contains(kMmdetectionAsset))
    return Config(assets.at(kMmdetectionAsset), "the config").text_list("classes");
  if (assets.contains("config.json") && Config(assets.at("config.json"), "config.json").has("id2label")) {
    return parse_labels(assets.at("config.json"), "config.json");
  }
  return {};
}

Labels coco_labels(int64_t count) {
  Labels labels = split_labels(kCoco, ',');
  if (count != std::ssize(labels)) std::erase(labels, "");
  return count == std::ssize(labels) ? labels : Labels{};
}

}  // namespace detect

std::vector<std::string> read_labels(const std::string& path) {
  if ((path == "coco" || path == "coco91") && (!path_exists(path) || is_folder(path)))
    return detect::coco_labels(path == "coco" ? 80 : 91);
  return detect::parse_labels(read_text(path), path);
}

}  // namespace pliant
