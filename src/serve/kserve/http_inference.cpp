#include "serve/kserve/http_inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/element.h"
#include "base/fail.h"
#include "base/text.h"
#include "interop/plain_text.h"
#include "serve/kserve/tensors.h"
#include "tasks/json_text.h"

namespace pliant::serve {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kLengthHeader = "Inference-Header-Content-Length";

/// Builds a request's JSON as a tree, all but each input's "data": as nodes, its numbers would take many times the
/// memory of their text. In the tree, "data" is an index into `elements`. The methods are those that sax_parse calls.
class RequestParser {
 public:
  Json root = Json::object();
  std::vector<Elements> elements;

  bool null() { return data_depth_ > 0 ? number(std::nan("")) : add(nullptr); }
  bool boolean(bool value) { return data_depth_ > 0 ? number(uint64_t{value}) : add(value); }
  bool number_integer(int64_t value) { return number(value); }
  bool number_unsigned(uint64_t value) { return number(value); }
  bool number_float(double value, const std::string&) { return number(value); }
  bool string(std::string& text) { return add(std::move(text)); }
  bool binary(Json::binary_t&) { return false; }
  bool key(std::string& name) {
    key_ = std::move(name);
    return true;
  }
  bool start_object(size_t) { return open(Json::object()); }
  bool end_object() { return close(); }
  bool start_array(size_t) {
    const bool starts_data = data_depth_ == 0 && open_.size() == 3 && key_ == "data" && open_[2]->is_object();
    if (data_depth_ == 0 && !starts_data) return open(Json::array());
    if (starts_data) {
      add(Json::array({elements.size()}));
      elements.emplace_back();
    }
    if (++data_depth_ > kMostDepth) fail("the request's JSON is nested more than {} deep", kMostDepth);
    return true;
  }
  bool end_array() { return data_depth_ > 0 ? (--data_depth_, true) : close(); }
  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    const std::string_view message = error.what();
    fail("the request is not JSON: {:.300}", message.substr(message.find("] ") + 2));
  }

 private:
  static constexpr size_t kMostDepth = 80;
  static constexpr size_t kMostNodes = 16 * kMostItems;

  template <typename Number>
  bool number(Number value) {
    if (data_depth_ == 0) return add(value);
    elements.back().add(value);
    return true;
  }

  Json& place(Json value) {
    if (data_depth_ > 0) fail("an input's \"data\" may hold only numbers, true and false");
    if (++nodes_ > kMostNodes) fail("the request has over {} values besides its inputs' \"data\"", kMostNodes);
    if (open_.empty()) return root = std::move(value);
    Json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[key_] = std::move(value);
  }

  bool add(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json container) {
    if (open_.size() == kMostDepth) fail("the request's JSON is nested more than {} deep", kMostDepth);
    open_.push_back(&place(std::move(container)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Json*> open_;
  std::string key_;
  size_t data_depth_ = 0;
  size_t nodes_ = 0;
};

/// Null if `object` has no such member. `kind` is as type_name gives it.
const Json* member(const Json& object, const char* key, std::string_view kind, std::string_view owner) {
  if (!object.is_object()) fail("{} must be a JSON object, not {}", owner, object.type_name());
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return nullptr;
  if (found->type_name() != kind) fail("in {}, \"{}\" must be a JSON {}, not {}", owner, key, kind, found->type_name());
  return &*found;
}

const Json& required(const Json& object, const char* key, std::string_view kind, std::string_view owner) {
  const Json* found = member(object, key, kind, owner);
  if (found == nullptr) fail("{} has no \"{}\"", owner, key);
  return *found;
}

int64_t whole_number_in(const Json& value, std::string_view what, std::string_view owner) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX)) {
    fail("in {}, {} must be a whole number below 2^63", owner, what);
  }
  return value.get<int64_t>();
}

const Json& parameters_of(const Json& object, std::string_view owner) {
  static const Json none = Json::object();
  const Json* parameters = member(object, "parameters", "object", owner);
  return parameters != nullptr ? *parameters : none;
}

std::optional<int64_t> count_in(const Json& parameters, const char* key, std::string_view owner) {
  const Json* value = member(parameters, key, "number", owner);
  if (value == nullptr) return std::nullopt;
  const int64_t count = whole_number_in(*value, key, owner);
  if (count < 0) fail("in {}, {} cannot be {}", owner, key, count);
  return count;
}

const Json& tensor_parameters(const Json& tensor, std::string_view owner) {
  const Json& parameters = parameters_of(tensor, owner);
  for (auto each = parameters.begin(); each != parameters.end(); ++each) check_tensor_parameter(each.key());
  return parameters;
}

/// Takes the input's bytes from the front of `binary`, if it has any.
void read_input(const Json& input, const std::vector<Elements>& elements, std::string_view& binary,
                const std::shared_ptr<const void>& body, Inference& request) {
  const auto name = required(input, "name", "string", "an input").get<std::string>();
  const std::string owner = "the input '" + name + "'";
  Shape shape;
  for (const Json& size : required(input, "shape", "array", owner))
    shape.push_back(whole_number_in(size, "a size", owner));
  const InputHeader header = read_header(name, required(input, "datatype", "string", owner).get<std::string>(), shape);

  const std::optional<int64_t> size = count_in(tensor_parameters(input, owner), "binary_data_size", owner);
  if (!size)
    return add_input(request, name, elements[required(input, "data", "array", owner)[0].get<size_t>()].tensor(header));
  if (input.contains("data")) fail("{} has both \"data\" and binary_data_size", owner);
  if (static_cast<size_t>(*size) > binary.size()) {
    fail("{} has a binary_data_size of {}, but only {} bytes are left after the JSON, whose length {} gives", owner,
         *size, binary.size(), kLengthHeader);
  }
  add_input(request, name, tensor_of_bytes(header, binary.substr(0, static_cast<size_t>(*size)), body));
  binary.remove_prefix(static_cast<size_t>(*size));
}

void read_output(const Json& output, Inference& request, AnswerFormat& format) {
  const auto name = required(output, "name", "string", "an output").get<std::string>();
  const std::string owner = "the output '" + name + "'";
  const Json& parameters = tensor_parameters(output, owner);
  request.outputs.push_back({name, count_in(parameters, "classification", owner).value_or(0)});
  const Json* is_binary = member(parameters, "binary_data", "boolean", owner);
  if (is_binary != nullptr && is_binary->get<bool>() != format.is_binary) format.exceptions.insert(name);
}

/// JSON has neither NaN nor infinity. Readers take null for the one, and a number too large for the other.
void append_element(std::string& json, const Tensor& tensor, int64_t index) {
  const auto end = std::back_inserter(json);
  if (!is_float(tensor.type())) {
    const int64_t value = read_integer(tensor.type(), tensor.data(), index);
    if (tensor.type() == DType::kBool) {
      json += value != 0 ? "true" : "false";
    } else {
      json += tensor.type() == DType::kU64 ? std::to_string(static_cast<uint64_t>(value)) : std::to_string(value);
    }
  } else if (const double value = read_real(tensor.type(), tensor.data(), index); !std::isfinite(value)) {
    json += std::isnan(value) ? "null" : value > 0 ? "1e999" : "-1e999";
  } else {
    tensor.type() == DType::kF64 ? fmt::format_to(end, "{}", value)
                                 : fmt::format_to(end, "{}", static_cast<float>(value));
  }
}

void append_data(std::string& json, const Output& output) {
  json += "\"data\":[";
  const int64_t count = element_count(output.shape);
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) json += ',';
    if (output.texts) json += json_string((*output.texts)[static_cast<size_t>(i)]);
    if (!output.texts) append_element(json, output.tensor, i);
  }
  json += ']';
}

}  // namespace

size_t json_length(const Request& request) {
  const std::optional<std::string_view> header = request.header(kLengthHeader);
  if (!header && request.body.empty()) fail("the request has no body");
  if (!header) return request.body.size();
  const int64_t length = whole_number(*header).value_or(-1);
  if (length < 0 || length > std::ssize(request.body)) {
    fail("{} must be from 0 to the body's {} bytes, not '{}'", kLengthHeader, request.body.size(), *header);
  }
  return static_cast<size_t>(length);
}

Inference read_inference(std::string body, size_t json_bytes, AnswerFormat& format) {
  const auto kept = std::make_shared<const std::string>(std::move(body));
  RequestParser parser;
  Json::sax_parse(kept->data(), kept->data() + json_bytes, &parser);
  constexpr std::string_view kOwner = "the request";

  Inference request;
  if (const Json* id = member(parser.root, "id", "string", kOwner)) format.id = id->get<std::string>();
  const Json& parameters = parameters_of(parser.root, kOwner);
  if (const Json* all = member(parameters, "binary_data_output", "boolean", kOwner))
    format.is_binary = all->get<bool>();
  for (const char* name : {"priority", "timeout"})
    set_request_parameter(request, name, count_in(parameters, name, kOwner).value_or(0));

  std::string_view binary = std::string_view(*kept).substr(json_bytes);
  for (const Json& input : required(parser.root, "inputs", "array", kOwner))
    read_input(input, parser.elements, binary, kept, request);
  if (!binary.empty()) fail("the body ends in {} bytes that belong to no input", binary.size());
  if (const Json* outputs = member(parser.root, "outputs", "array", kOwner)) {
    for (const Json& output : *outputs) read_output(output, request, format);
  }
  return request;
}

Inference read_raw_inference(std::string body, const Ports& ports) {
  const std::vector<TensorConfig>& inputs = ports.config().inputs;
  if (inputs.size() != 1 || std::ranges::count(inputs[0].dims, -1) > 1) {
    fail("a body without JSON needs a model with one input that has at most one free axis, besides the batch");
  }
  Shape shape = ports.whole_shape(inputs[0]);
  if (ports.has_batch_axis()) shape[0] = 1;
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    *free = static_cast<int64_t>(body.size() / size_of(*inputs[0].type)) / std::max<int64_t>(element_count(shape), 1);
  }
  const auto kept = std::make_shared<const std::string>(std::move(body));
  Inference request;
  const InputHeader header = read_header(inputs[0].name, datatype_name(*inputs[0].type), shape);
  add_input(request, header.name, tensor_of_bytes(header, *kept, kept));
  return request;
}

Response write_answer(Answer answer, const AnswerFormat& format) {
  const auto kept = std::make_shared<const Answer>(std::move(answer));
  Response response{.content_type = "application/json", .owner = kept};
  std::string& json = response.body = "{";
  if (format.id) json += "\"id\":" + json_string(*format.id) + ",";
  json += fmt::format(R"("model_name":{},"model_version":"{}","outputs":[)", json_string(kept->model), kept->version);
  for (const Output& output : kept->outputs) {
    json += fmt::format(R"({}{{"name":{},"datatype":"{}","shape":{},)", json.ends_with('[') ? "" : ",",
                        json_string(output.name), output.datatype(), interop::bracketed(output.shape));
    if (format.is_binary_output(output.name)) {
      json += fmt::format(R"("parameters":{{"binary_data_size":{}}})", output.tensor.bytes());
      response.parts.emplace_back(static_cast<const char*>(output.tensor.data()), output.tensor.bytes());
    } else {
      append_data(json, output);
    }
    json += '}';
  }
  json += "]}";
  if (!response.parts.empty()) {
    response.content_type = "application/octet-stream";
    response.headers.emplace_back(kLengthHeader, std::to_string(json.size()));
  }
  return response;
}

}  // namespace pliant::serve
