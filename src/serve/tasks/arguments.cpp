#include "serve/tasks/arguments.h"

#include <nettle/base64.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/parse_number.h"
#include "base/text.h"
#include "formats/config.h"
#include "tasks/json_text.h"

namespace pliant::serve {
namespace {

bool is_json(std::string_view body) {
  if (body.starts_with("\xEF\xBB\xBF")) body.remove_prefix(3);
  const size_t start = body.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && body[start] == '{';
}

/// A browser's data URL will do too.
std::string from_base64(std::string_view text) {
  if (text.starts_with("data:")) text.remove_prefix(text.find(',') + 1);
  std::string bytes(BASE64_DECODE_LENGTH(text.size()), '\0');
  size_t length = bytes.size();
  base64_decode_ctx decoder{};
  base64_decode_init(&decoder);
  if (base64_decode_update(&decoder, &length, reinterpret_cast<uint8_t*>(bytes.data()), text.size(), text.data()) ==
      0) {
    fail("\"picture\" must be a picture's file in base64; the server opens no path or address");
  }
  bytes.resize(length);
  return bytes;
}

template <typename Number>
Number number_in(const std::string& name, const std::string& text, Number least, Number most) {
  Number number{};
  if (parse_number(text, number) == std::errc() && number >= least && number <= most) return number;
  fail("{} must be a {}number from {} to {}, not '{:.40}'", name, std::is_integral_v<Number> ? "whole " : "", least,
       most, text);
}

}  // namespace

std::string TaskSignature::operation() const {
  std::vector<std::string> in_query;
  std::vector<std::string> in_body;
  if (takes_picture) {
    in_body.emplace_back(
        R"("picture":{"type":"string","contentEncoding":"base64","description":"A JPEG, PNG, WebP or BMP file"})");
  }
  for (const Parameter& parameter : parameters) {
    const std::string schema =
        fmt::format(R"({{{},"description":{}}})", parameter.schema, json_string(parameter.description));
    const bool is_list = parameter.schema.find("\"array\"") != std::string::npos;
    const std::string form =
        is_list ? R"("content":{"application/json":{"schema":)" + schema + "}}" : R"("schema":)" + schema;
    in_query.push_back(fmt::format(R"({{"name":"{}","in":"query",{}}})", parameter.name, form));
    in_body.push_back(fmt::format(R"("{}":{})", parameter.name, schema));
  }
  return fmt::format(
      R"({{"operationId":"{}","summary":{},"tags":["tasks"],"parameters":[{}],
          "requestBody":{{"required":{},"content":{{{}"application/json":{{"schema":
            {{"type":"object","additionalProperties":false,{}"properties":{{{}}}}}}}}}}},
          "responses":{{"200":{{"description":"The answer","content":{{"application/json":{{"schema":
            {{"$ref":"#/components/schemas/{}"}}}}}}}}}}}})",
      id, json_string(summary), join(in_query, ","), takes_picture, takes_picture ? R"("image/*":{},)" : "",
      takes_picture ? R"("required":["picture"],)" : "", join(in_body, ","), answer);
}

TaskArguments::TaskArguments(Request request, const TaskSignature& signature)
    : embedding_(request.parameter("embedding")) {
  if (request.header("Content-Type").value_or("").starts_with("multipart/")) {
    fail_with(415, "send the picture as the body itself, not in a form: with curl, --data-binary @photo.jpg");
  }
  for (auto& [name, value] : request.query) set(name, std::move(value));
  if (is_json(request.body)) {
    read_json(request.body);
  } else {
    picture_ = std::move(request.body);
  }

  if (signature.takes_picture && picture_.empty()) {
    fail("there is no picture: send its file as the body, or JSON with the file in base64 as \"picture\"");
  }
  if (!signature.takes_picture && !picture_.empty())
    fail("this route takes no picture: its body is a JSON object of prompts");
  std::vector<std::string> known;
  for (const Parameter& parameter : signature.parameters) known.push_back(parameter.name);
  for (const auto& [name, value] : values_) {
    if (std::ranges::count(known, name) > 0) continue;
    const std::string near = suggestion(name.substr(0, 40), known);
    fail("this route has no parameter '{:.40}'{}", name,
         near.empty() && !known.empty() ? ", only " + quoted_list(known) : near);
  }
}

void TaskArguments::read_json(const std::string& body) {
  const nlohmann::json root = parse_json_object(body, "the request");
  for (const auto& [name, value] : root.items()) {
    if (name == "picture" && value.is_string()) {
      picture_ = from_base64(value.get_ref<const std::string&>());
    } else if (!value.is_null()) {
      set(name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
}

void TaskArguments::set(const std::string& name, std::string value) {
  if (!values_.emplace(name, std::move(value)).second) fail("the parameter '{:.40}' is given twice", name);
}

bool TaskArguments::flag(const std::string& name) const {
  if (!has(name)) return false;
  const std::string& value = values_.at(name);
  if (value.empty() || value == "1" || equal_in_any_case(value, "true")) return true;
  if (value == "0" || equal_in_any_case(value, "false")) return false;
  fail("{} must be true or false, not '{:.40}'", name, value);
}

std::optional<float> TaskArguments::fraction(const std::string& name) const {
  return has(name) ? std::optional(number_in(name, text(name), 0.0F, 1.0F)) : std::nullopt;
}

std::optional<int> TaskArguments::integer(const std::string& name, int least, int most) const {
  return has(name) ? std::optional(number_in(name, text(name), least, most)) : std::nullopt;
}

}  // namespace pliant::serve
